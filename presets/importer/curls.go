package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	shell "mvdan.cc/sh/v3/syntax"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/importer/traffic/visit"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/dial"
)

var (
	curlStart = lazyregexp.New(`^curl(\.exe)?\s`)
	prompt    = lazyregexp.New(`(?m)^\$ curl\b`)
	// nextForCmd matches the boundary between two curl commands in cmd.exe syntax.
	nextForCmd = lazyregexp.New(`([^^\s&])\s*(?:&\s*|\n\s*)(curl(?:\.exe)?\s)`)
)

// A pasted is one command of a pasted text, with its line number.
type pasted struct {
	text string
	line int
}

// severalCurls cuts what "Copy all as cURL" gives into its commands. It returns none for any other text.
func severalCurls(text string) (commands []pasted, err error) {
	text = prompt.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), "curl")
	if isForCmd(text) {
		from := 0
		for _, at := range append(nextForCmd.FindAllStringSubmatchIndex(text, -1), []int{3: len(text), 4: len(text)}) {
			commands = append(commands, pasted{strings.TrimRight(strings.TrimSpace(text[from:at[3]]), " &"), 1 + strings.Count(text[:from], "\n")})
			from = at[4]
		}
	} else if commands, err = statements(text); err != nil && strings.Contains(text, "\ncurl") {
		return nil, err
	}
	if len(commands) < 2 || !curlStart.MatchString(commands[0].text) {
		return nil, nil
	}
	return commands, nil
}

func statements(text string) (commands []pasted, err error) {
	script, err := shell.NewParser().Parse(strings.NewReader(text), "")
	if bad, ok := errors.AsType[shell.ParseError](err); ok { // the parser's message may quote a secret
		return nil, fmt.Errorf("line %d: a quote is not closed, or the shell would not take this line", bad.Pos.Line())
	} else if err != nil {
		return nil, errShell
	}
	var add func(*shell.Stmt)
	add = func(statement *shell.Stmt) {
		if both, ok := statement.Cmd.(*shell.BinaryCmd); ok && both.Op == shell.AndStmt {
			add(both.X)
			add(both.Y)
			return
		}
		command := strings.TrimRight(text[statement.Pos().Offset():statement.End().Offset()], ";& \t")
		commands = append(commands, pasted{command, int(statement.Pos().Line())})
	}
	for _, statement := range script.Stmts {
		add(statement)
	}
	return commands, nil
}

// importCurls makes a journey of commands, as of a recording that has no replies.
func importCurls(commands []pasted, inputs option.Inputs, options traffic.Options) (Result, error) {
	if options.TargetPath != "" {
		return Result{}, errTargetPath
	}
	var exchanges []*visit.Exchange
	var shared plan.Plan
	var notes, lost []string
	for _, one := range commands {
		if !curlStart.MatchString(one.text) {
			return Result{}, fmt.Errorf("curl: line %d is not a curl command: take it out", one.line)
		}
		words, err := Split(one.text, inputs)
		if err != nil {
			return Result{}, fmt.Errorf("curl: line %d: %w", one.line, err)
		}
		// A browser lists these too, though they are no HTTP requests.
		if i := slices.IndexFunc(words, notHTTP.MatchString); i > 0 && i <= 2 {
			exchanges = append(exchanges, &visit.Exchange{Method: "GET", URL: words[i]})
			continue
		}
		c := &command{inputs: inputs, noPlaceholders: true}
		if c.parse(curl, words[1:]); c.err == nil {
			translateCurl(c)
		}
		x := exchangeOf(c, &shared)
		if c.err != nil {
			return Result{}, fmt.Errorf("curl: line %d: %s", one.line, redact.Line(c.err.Error()))
		}
		c.reportUntaken()
		exchanges, notes, lost = append(exchanges, x), append(notes, c.notes...), append(lost, c.lost...)
	}
	made, err := visit.Import(exchanges, options)
	if err != nil {
		return Result{}, fmt.Errorf("curl: %w", err)
	}
	made.Plan = made.Plan.Override(shared)
	made.Notes = append(made.Notes, slices.Compact(slices.Sorted(slices.Values(notes)))...)
	made.Lost = append(made.Lost, slices.Compact(slices.Sorted(slices.Values(lost)))...)
	return resultOf("curl", made), nil
}

var notHTTP = lazyregexp.New(`^(data|blob|wss?|chrome-extension|moz-extension):`)

// exchangeOf takes a translated command's request. Its other settings go to shared.
func exchangeOf(c *command, shared *plan.Plan) *visit.Exchange {
	if c.err != nil {
		return nil
	}
	x := &visit.Exchange{URL: c.plan.Targets[0].URL}
	login := func(value string) { x.Headers = append(x.Headers, dial.Header{Name: "Authorization", Value: value}) }
	if target, err := dial.ParseURL(x.URL, plan.Schemes()); err == nil && target.User != nil {
		password, _ := target.User.Password()
		login(dial.Basic(target.User.Username() + ":" + password))
	}
	var headers dial.Headers
	for _, s := range c.plan.Settings {
		switch s.Name {
		case "method":
			x.Method = strings.ToUpper(s.Value)
		case "header":
			headers = append(headers, option.Data(s.Value))
		case "body":
			body, _ := option.Data(s.Value).Read(c.inputs) // the translation has read it once
			if x.Body = string(body); strings.HasPrefix(s.Value, "@") && !strings.HasPrefix(s.Value, "@@") {
				x.BodyFile = s.Value
			} else if slices.ContainsFunc(c.uses, readsDataFile) {
				c.fail("the preset would hold a copy of the file, secrets included: put the whole body in one, and give --data-binary @FILE")
			}
		case "multipart":
			name, value, _ := strings.Cut(s.Value, "=")
			x.Parts = append(x.Parts, visit.Part{Name: name, Value: value, Written: true})
		case "bearer":
			login(dial.Bearer(s.Value).Value)
		case "basic-auth":
			login(dial.Basic(s.Value))
		case "location":
			x.Follows = true
		case "cookies":
		case "resolve", "sni", "unix-socket", "proxy", "proxy-user", "proxytunnel":
			c.note("left out any proxy, --resolve, --connect-to and --unix-socket, since --target says where the load goes")
		default:
			*shared = shared.Override(plan.Plan{Settings: []plan.Setting{s}})
		}
	}
	given, err := headers.Read(c.inputs)
	if err != nil {
		c.fail("%v", err)
	}
	if slices.ContainsFunc(given, func(h dial.Header) bool { return h.Is("Host") }) {
		c.note("left out the Host header, since --target names the host: give -H to send another")
	}
	if x.Headers = append(given, x.Headers...); x.Body != "" || x.Parts != nil {
		x.Method = cmp.Or(x.Method, "POST")
	}
	x.Method = cmp.Or(x.Method, "GET")
	return x
}

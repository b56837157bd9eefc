package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/journey"
	"github.com/knee/knee/protocols/template"
)

// A Journey is one weighted flow of requests.
type Journey struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight"`
	Flow   []Entry `json:"flow"`
	Origin string  `json:"-"`
}

// An Entry is one item of a setup, a login or a flow. Its settings are those of
// EntryOptions, and those of its request.
type Entry struct {
	Settings []Setting `json:"options,omitempty"`
	Captures []Capture `json:"captures,omitempty"`
	Flow     []Entry   `json:"flow,omitempty"`
	Origin   string    `json:"-"`
}

// A Capture names a variable, and says in its settings where a reply has the value.
type Capture struct {
	Name     string    `json:"name"`
	Settings []Setting `json:"options"`
	Origin   string    `json:"-"`
}

// captureName stands for the name of any setting of a capture, in Plan.each.
const captureName = "capture"

// EntryOptions are the keys of an entry that are no part of its request.
func EntryOptions() []option.Option {
	set := option.Option{Name: "set", Arg: "NAME=VALUE", Repeats: true}
	return append(new(journey.Entry).Options(), set)
}

// Scripted reports whether the plan has a setup, a login or journeys.
func (p Plan) Scripted() bool {
	return p.Setup != nil || p.Login != nil || p.LoginAgain != nil || p.Journeys != nil
}

// Variables lists the names that the plan's entries capture, set or loop over.
func (p Plan) Variables() (all []string) {
	entries := slices.Concat(p.Setup, p.Login)
	for _, j := range p.Journeys {
		entries = append(entries, j.Flow...)
	}
	for ; len(entries) > 0; entries = append(entries[1:], entries[0].Flow...) {
		for _, c := range entries[0].Captures {
			all = append(all, c.Name)
		}
		for _, s := range entries[0].Settings {
			if name, _, _ := strings.Cut(s.Value, "="); s.Name == "set" || s.Name == "as" {
				all = append(all, name)
			}
		}
	}
	return all
}

var (
	expressionKeys = []string{"set", "if", "until", "check", "for-each"}
	// quotedText matches a string literal in an expression, with the start of the hmac( call
	// if it is the key argument.
	quotedText = lazyregexp.New(`(hmac\(\s*["'][\w-]+["']\s*,\s*)?(?:"((?:[^"\\]|\\.)+)"|'((?:[^'\\]|\\.)+)')`)
)

func (p Plan) expressionWords() (words []string) {
	for _, s := range p.All() {
		if slices.Contains(expressionKeys, s.Name) {
			words = append(words, strings.Fields(nonWord.ReplaceAllString(s.Value, " "))...)
		}
	}
	return words
}

// expressionSecrets looks only within quotes, since the rest names variables.
func expressionSecrets(key, source string) (spans []redact.Span) {
	variable, value, _ := strings.Cut(source, "=")
	for _, at := range quotedText.FindAllStringSubmatchIndex(source, -1) {
		span := redact.Span{From: max(at[4], at[6]), To: max(at[5], at[7]), Name: "key"}
		named := key == "set" && redact.SecretName(variable) && strings.TrimSpace(value) == source[at[0]:at[1]]
		if named {
			span.Name = variable
		}
		if named || at[2] >= 0 || redact.Random(source[span.From:span.To]) {
			spans = append(spans, span)
		}
	}
	return spans
}

func (r *Built) scriptedWorkload(p Plan, proto protocol.Protocol, settings []Setting, target protocol.Target) (protocol.Workload, error) {
	_, makesJourneys := proto.New().(journey.Protocol)
	switch {
	case p.Journeys != nil && p.Mix != nil:
		return nil, errors.New("give either mix or journeys: a journey may have just one request")
	case p.Journeys != nil && !makesJourneys:
		return nil, fmt.Errorf("%s has no journeys, but it can have a setup and a login: leave the journeys out, or check the target's scheme", proto.Name)
	case p.Journeys == nil && p.Login != nil && makesJourneys:
		p.Journeys = journeysOfMix(p.Mix)
	}
	web := protocols.ForScripts
	script, err := r.script(p, web, settings)
	if err != nil {
		return nil, err
	}
	own, place := settings, target
	if !makesJourneys {
		if own, place.URL, err = loginTarget(proto, settings, target.URL); err != nil {
			return nil, err
		}
	}
	front, err := r.configure(web, own)
	if err != nil {
		return nil, err
	}
	if script.Journeys != nil {
		return front.(journey.Protocol).Journeys(target, script)
	}
	if p.Login != nil && declares(proto, "header") {
		settings = append(slices.Clip(settings), Setting{Name: "header", Value: "Cookie: {" + journey.CookiesName + "}"})
	}
	return front.(journey.Protocol).WithLogin(place, script, func(inputs option.Inputs) (protocol.Workload, error) {
		target.Inputs = inputs
		return r.plainWorkload(p, proto, settings, target)
	})
}

// journeysOfMix makes a journey of each request, or of the target's one.
func journeysOfMix(mix []Request) (journeys []Journey) {
	for _, request := range mix {
		entry := Entry{Settings: append([]Setting{{Name: "name", Value: request.Name}}, request.Settings...)}
		journeys = append(journeys, Journey{Name: request.Name, Weight: request.Weight, Flow: []Entry{entry}})
	}
	if journeys == nil {
		return []Journey{{Weight: 1, Flow: []Entry{{}}}}
	}
	return journeys
}

// loginTarget returns the settings and the URL with which a login reaches the host of another protocol's target.
func loginTarget(proto protocol.Protocol, settings []Setting, url string) ([]Setting, string, error) {
	common := slices.Concat(new(dial.Settings).Options(), new(template.Settings).Options())
	settings = slices.DeleteFunc(slices.Clone(settings), func(s Setting) bool { _, ok := option.Find(common, s.Name); return !ok })
	target, err := dial.ParseURL(url, proto.Schemes)
	if err != nil {
		return nil, "", err
	}
	schemes := protocols.ForScripts.Schemes
	scheme := schemes[slices.IndexFunc(schemes, func(s protocol.Scheme) bool { return s.TLS == target.TLS })]
	host := target.Servers[0].Address()
	return settings, scheme.Name + "://" + strings.TrimSuffix(host, fmt.Sprintf(":%d", scheme.Port)) + target.Resource, nil
}

// script applies the settings of a plan's script. The requests of journeys begin with the target's.
func (r *Built) script(p Plan, web protocol.Protocol, target []Setting) (*journey.Script, error) {
	script := new(journey.Script)
	_, err := r.apply(script.LoginAgain.Options(), p.LoginAgain)
	if err != nil {
		return nil, err
	}
	if script.Setup, err = r.entries(p.Setup, web, nil); err != nil {
		return nil, err
	}
	if script.Login, err = r.entries(p.Login, web, nil); err != nil {
		return nil, err
	}
	for _, j := range p.Journeys {
		flow, err := r.entries(j.Flow, web, target)
		if err != nil {
			return nil, err
		}
		script.Journeys = append(script.Journeys, journey.Journey{Origin: j.Origin, Name: j.Name, Weight: j.Weight, Flow: flow})
	}
	return script, nil
}

func (r *Built) entries(written []Entry, web protocol.Protocol, inherited []Setting) (entries []journey.Entry, err error) {
	for _, w := range written {
		e := journey.Entry{Origin: w.Origin}
		rest, err := r.apply(e.Options(), w.Settings)
		if err != nil {
			return nil, err
		}
		var request []Setting
		for _, s := range rest {
			if name, source, _ := strings.Cut(s.Value, "="); s.Name == "set" {
				e.Set = append(e.Set, journey.Line{Key: name, Text: source, Origin: s.Origin})
			} else {
				request = append(request, s)
			}
		}
		for _, s := range w.Settings {
			e.Lines = append(e.Lines, journey.Line{Key: s.Name, Text: s.Value, Origin: cmp.Or(s.Origin, w.Origin)})
		}
		for _, c := range w.Captures {
			capture := journey.Capture{Origin: c.Origin, Variable: c.Name}
			if _, err := r.apply(capture.Options(), c.Settings); err != nil {
				return nil, err
			}
			e.Captures = append(e.Captures, capture)
		}
		if e.Flow, err = r.entries(w.Flow, web, inherited); err != nil {
			return nil, err
		}
		// An entry without request settings requests the target's own URL, unless it only sets
		// variables, checks, pauses or holds a flow.
		onlyPauses := e.Name == "" && e.ThinkMax > 0
		if request != nil || e.Flow == nil && (e.Captures != nil || e.Set == nil && e.Checks == nil && !onlyPauses) {
			if e.Request, err = r.configure(web, overlay(inherited, request)); err != nil {
				return nil, err
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

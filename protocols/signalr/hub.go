package signalr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/template"
)

// A signature is a hub method and its arguments, as a JSON array with placeholders.
type signature struct{ method, arguments string }

const v1Data = `"payload.Timestamp":{millis},"payload.MessageBlob":"{payload}"`

// benchmarkHubs are the two generations of the hub in Microsoft's benchmark.
var benchmarkHubs = map[string]struct {
	callback string
	methods  map[fanout.Scenario]signature
}{
	"v1": {"RecordLatency", map[fanout.Scenario]signature{
		fanout.Echo:       {"Echo", `[{` + v1Data + `}]`},
		fanout.Broadcast:  {"Broadcast", `[{` + v1Data + `}]`},
		fanout.Group:      {"SendToGroup", `[{` + v1Data + `,"information.GroupName":"{to}"}]`},
		fanout.Connection: {"SendToClient", `[{` + v1Data + `,"information.ConnectionId":"{to}"}]`},
	}},
	"v2": {"Measure", map[fanout.Scenario]signature{
		fanout.Echo:       {"Echo", `[{ticks},"{payload}"]`},
		fanout.Broadcast:  {"Broadcast", `[{ticks},"{payload}"]`},
		fanout.Group:      {"GroupBroadcast", `["{to}",{ticks},"{payload}"]`},
		fanout.Connection: {"SendToConnection", `["{to}",{ticks},"{payload}"]`},
	}},
}

type hubSettings struct {
	version                      string
	method, callback, joinMethod string
	arguments                    option.Data
	completion, stream           bool
	classicHub                   string
}

func (s *hubSettings) options() []option.Option {
	return []option.Option{
		{Name: "hub-version", Arg: "VERSION", Default: "v1", Choices: []string{"v1", "v2"},
			Help: "which of Microsoft's benchmark hubs the target is", Set: option.Text(&s.version)},
		{Name: "method", Short: "X", Arg: "NAME", Help: "the method to invoke on a hub of your own", Set: option.Parsed(&s.method, parseName)},
		{Name: "arguments", Arg: "JSON", Help: `its arguments, or @FILE, such as ["{to}", "{payload}"]`, Set: option.Text(&s.arguments)},
		{Name: "callback", Arg: "NAME", Help: "the client method by which the hub delivers", Set: option.Parsed(&s.callback, parseName)},
		{Name: "completion", Help: "time the invocation's completion, as is done for a --method without a --callback", Set: option.Switch(&s.completion)},
		{Name: "stream", Help: "the --method streams: time its first item and the gaps between items", Set: option.Switch(&s.stream)},
		{Name: "hub", Arg: "NAME", Help: "the hub on a classic ASP.NET SignalR 2 server, if not " + benchmarkHub, Set: option.Parsed(&s.classicHub, parseName)},
		{Name: "join-method", Arg: "NAME", Default: "JoinGroup", Help: "the method that takes the name of a group to join", Set: option.Parsed(&s.joinMethod, parseName)},
	}
}

func parseName(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, `"\`) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("give a plain name, such as SendMessage")
	}
	return text, nil
}

// A hub holds the methods to invoke, and the callback that answers them.
type hub struct {
	calls    []call // indexed by Request.Op
	callback []byte // nil when completions are timed
	carries  bool   // the arguments hold a payload
	join     string // the method, if connections join groups
	custom   bool
	streams  bool
}

// awaitsCompletions reports whether invocations have an id, without which a hub reports no errors.
// Microsoft's benchmark sends none, so knee sends none to its hubs either.
func (h *hub) awaitsCompletions() bool { return h.custom || h.callback == nil }

// byOrder reports whether callbacks must be matched by order, since they carry no payload.
func (h *hub) byOrder() bool { return len(h.calls) > 0 && h.callback != nil && !h.carries }

type call struct {
	method    string
	arguments template.Template
}

func (s *hubSettings) describeHub(base *realtime.Base, inputs option.Inputs, serverless bool) (hub, error) {
	plan, known := base.Scenarios, benchmarkHubs[s.version]
	h := hub{custom: s.method != "" || s.arguments != "", streams: s.stream}
	if !s.completion && (s.method == "" || s.callback != "") {
		h.callback = []byte(cmp.Or(s.callback, known.callback))
	}
	if plan.Grouped {
		h.join = s.joinMethod
	}
	if err := s.check(plan, h, serverless); err != nil || plan.Silent() {
		return h, err
	}
	arguments, err := s.arguments.ReadText(inputs)
	if err != nil {
		return h, fmt.Errorf("--arguments: %w", err)
	}
	for _, part := range plan.Mix {
		wanted := known.methods[part.Scenario]
		if serverless {
			wanted = known.methods[fanout.Echo]
		} else if s.method != "" {
			wanted = signature{s.method, `["{payload}"]`}
		}
		if s.stream {
			wanted.arguments = "[]"
		}
		text, err := compileArguments(base, cmp.Or(strings.TrimSpace(arguments), wanted.arguments))
		if err != nil {
			return h, fmt.Errorf("--arguments: %w", err)
		}
		h.calls, h.carries = append(h.calls, call{wanted.method, text}), text.Has(realtime.Payload)
	}
	switch addressed := serverless || h.calls[0].arguments.Has(realtime.To); {
	case plan.FansOut() && !h.carries:
		return h, errors.New("--arguments needs {payload} in this scenario: it carries the sender and the time")
	case h.custom && !addressed && plan.Has(fanout.Connection, fanout.User):
		return h, errors.New(`--arguments must say whom a message is for, as in ["{to}", "{payload}"]`)
	default:
		plan.OwnGroup = h.custom && !addressed
	}
	return h, nil
}

func (s *hubSettings) check(plan *fanout.Scenarios, h hub, serverless bool) error {
	switch {
	case s.stream && (s.method == "" || s.callback != "" || plan.FansOut() || plan.Silent()):
		return errors.New("--stream needs the name of a streaming --method, and takes no --callback or --scenario")
	case plan.Silent() && (h.custom || s.completion):
		return errors.New("listen and hold invoke nothing: leave out --method, --arguments and --completion")
	case plan.Silent():
	case serverless && (plan.Has(fanout.Echo) || s.method != "" || s.completion):
		return errors.New("serverless clients invoke nothing: choose --scenario broadcast, group, user or connection, without --method")
	case serverless:
	case s.completion && s.callback != "":
		return errors.New("give --completion or --callback, not both")
	case h.custom && len(plan.Mix) > 1:
		return errors.New("--method and --arguments describe one scenario: a mix needs one of Microsoft's benchmark hubs")
	case plan.FansOut() && h.callback == nil:
		return errors.New("this scenario times deliveries: name the client method with --callback, without --completion")
	case plan.Has(fanout.User) && s.method == "":
		return errors.New("the benchmark hubs cannot send to a user: use --serverless, or name your hub's --method")
	}
	return nil
}

func compileArguments(base *realtime.Base, text string) (template.Template, error) {
	compiled, err := base.Compile(text, template.JSON)
	if err != nil {
		return compiled, err
	}
	if sample := (&realtime.Values{Request: new(protocol.Request)}).Append(nil, &compiled); !json.Valid(sample) || sample[0] != '[' {
		return compiled, errors.New(`give a JSON array, such as ["hello", 7, "{payload}"]`)
	}
	return compiled, nil
}

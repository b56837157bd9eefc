// Package socketio loads Socket.IO 3 and 4 servers over WebSocket.
package socketio

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
	"github.com/knee/knee/protocols/template"
)

// Protocol is Socket.IO, on version 4 of Engine.IO.
var Protocol = protocol.Protocol{
	Name: "Socket.IO",
	Schemes: []protocol.Scheme{
		{Name: "socketio+http", Port: 80},
		{Name: "socketio+https", Port: 443, TLS: true},
	},
	New: func() protocol.Settings { return new(settings) },
}

const usualPath = "/socket.io/"

type settings struct {
	realtime.Settings
	event, callback, joinEvent string
	arguments, auth            option.Data
	firstEvents                []option.Data
	reply                      string
	path                       string
}

func (s *settings) Options() []option.Option {
	return s.Settings.Options("64", []option.Option{
		{Name: "event", Arg: "NAME", Basic: true, Help: "the event to emit, if not the scenario's name", Set: option.Text(&s.event)},
		{Name: "arguments", Arg: "JSON", Help: `its arguments, or @FILE, such as ["{to}", "{payload}"]`, Set: option.Text(&s.arguments)},
		{Name: "callback", Arg: "NAME", Help: "the event by which the server answers or delivers; without it an echo is acknowledged", Set: option.Text(&s.callback)},
		{Name: "reply", Arg: "TEXT", Help: "fail an echo whose answer lacks this text", Set: option.Text(&s.reply)},
		{Name: "auth", Arg: "JSON", Secret: true, Help: `what a client gives as auth, or @FILE, such as {"token":"{token}"}`, Set: option.Text(&s.auth)},
		{Name: "first-event", Arg: "JSON", Repeats: true, Secret: true,
			Help: `emit this, or @FILE, on connecting, such as ["login", "{client}"]`, Set: option.List(&s.firstEvents)},
		{Name: "join-event", Arg: "NAME", Default: "join", Help: "the event that takes the name of a room to join; none if that is not needed", Set: option.Text(&s.joinEvent)},
		{Name: "path", Arg: "PATH", Default: usualPath, Help: "where the server listens; the target's own path is the namespace", Set: option.Text(&s.path)},
	}...)
}

func (s *settings) Workload(from protocol.Target) (protocol.Workload, error) {
	base, err := s.Load(from, Protocol.Schemes)
	if err != nil {
		return nil, err
	}
	w := &workload{Base: base, settings: s, reply: realtime.NewPattern(s.reply)}
	if s.callback != "" {
		w.callback = []byte("[" + quote(s.callback))
	}
	if err := cmp.Or(s.compileOpening(w, from.Inputs), s.compileEvents(w, from.Inputs)); err != nil {
		return nil, err
	}
	return w, cmp.Or(s.check(w), base.Templates.Check())
}

// quote writes a name as JSON.stringify does.
func quote(name string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(name) // a string always encodes
	return strings.TrimSpace(quoted.String())
}

// compileJSON compiles JSON with placeholders. It must be an array or an object, as example is.
func compileJSON(compile func(string, template.Place) (template.Template, error), text, example string) (template.Template, error) {
	compiled, err := compile(strings.TrimSpace(text), template.JSON)
	if err != nil {
		return compiled, err
	}
	if sample := (&realtime.Values{Request: new(protocol.Request)}).Append(nil, &compiled); !json.Valid(sample) || sample[0] != example[0] {
		return compiled, errors.New("give JSON such as " + example)
	}
	return compiled, nil
}

func (s *settings) compileOpening(w *workload, inputs option.Inputs) (err error) {
	compile := func(data option.Data, example string) (template.Template, error) {
		text, err := data.ReadText(inputs)
		if err != nil {
			return template.Template{}, err
		}
		w.Secrets = append(w.Secrets, realtime.SecretsIn(text)...)
		return compileJSON(w.CompilePerConn, text, example)
	}
	if s.auth != "" {
		if w.auth, err = compile(s.auth, `{"token":"abc"}`); err != nil {
			return fmt.Errorf("--auth: %w", err)
		}
	}
	for _, data := range s.firstEvents {
		event, err := compile(data, `["login", "{client}"]`)
		if err != nil {
			return fmt.Errorf("--first-event: %w", err)
		}
		w.firstEvents = append(w.firstEvents, event)
	}
	return nil
}

func (s *settings) compileEvents(w *workload, inputs option.Inputs) error {
	if s.Plan.Silent() {
		return nil
	}
	given, err := s.arguments.ReadText(inputs)
	if err != nil {
		return fmt.Errorf("--arguments: %w", err)
	}
	for _, part := range s.Plan.Mix {
		arguments := `["{to}","{payload}"]`
		if part.Scenario == fanout.Echo || part.Scenario == fanout.Broadcast {
			arguments = `["{payload}"]`
		}
		// The name goes in as the array's first element.
		rest, isArray := strings.CutPrefix(cmp.Or(strings.TrimSpace(given), arguments), "[")
		if strings.TrimSpace(rest) != "]" {
			rest = "," + rest
		}
		event, err := compileJSON(w.Compile, "["+quote(cmp.Or(s.event, string(part.Scenario)))+rest, `["hello", 7, "{payload}"]`)
		if err != nil || !isArray {
			return fmt.Errorf("--arguments: %w", cmp.Or(err, errors.New(`give a JSON array, such as ["{payload}"]`)))
		}
		w.events = append(w.events, event)
	}
	w.carries = w.events[0].Has(realtime.Payload)
	s.Plan.OwnGroup = given != "" && !w.events[0].Has(realtime.To)
	s.Plan.AckedEchoes = s.callback == ""
	w.SetMessage(&w.events[0], true)
	return nil
}

func (s *settings) check(w *workload) error {
	names := func(field int) bool {
		return w.UsesField(field) || w.auth.Has(field) || slices.ContainsFunc(w.firstEvents, func(t template.Template) bool { return t.Has(field) })
	}
	switch plan := &s.Plan; {
	case plan.Grouped && !w.joins() && !names(realtime.Group):
		return errors.New("the server must learn each connection's room: give --join-event, or put {group} in --auth, --first-event, a header or the URL")
	case plan.Silent() && (s.event != "" || s.arguments != "" || s.reply != ""):
		return errors.New("listen and hold emit nothing: to subscribe, use --first-event")
	case plan.Silent():
	case len(plan.Mix) > 1 && s.event != "" && (s.arguments == "" || plan.OwnGroup):
		return errors.New(`with one --event for a mix, --arguments must say whom a message is for, as in ["{to}", "{payload}"]`)
	case w.carries && s.Size < w.markSize():
		return fmt.Errorf("--size must be at least %d in this scenario, so that a message can be followed", w.markSize())
	case !plan.FansOut() && w.events[0].Has(realtime.To):
		return errors.New("an echo has no {to}: remove it, or choose another --scenario")
	case !plan.FansOut():
	case s.reply != "":
		return errors.New("--reply is for --scenario echo: other messages are followed by their {payload}")
	case !w.carries:
		return errors.New("--arguments needs {payload} in this scenario: it carries the sender and the time")
	case plan.OwnGroup && plan.Has(fanout.Connection, fanout.User):
		return errors.New(`--arguments must say whom a message is for, as in ["{to}", "{payload}"]`)
	case plan.Has(fanout.User) && !names(realtime.Client):
		return errors.New(`the server must learn each connection's name: put {client} in --auth, --first-event, a header or the URL, as in --first-event '["join","{client}"]'`)
	}
	return nil
}

func (w *workload) joins() bool { return w.Scenarios.Grouped && w.settings.joinEvent != "none" }

// markSize is what a payload must hold. An acknowledgement is matched by its number instead.
func (w *workload) markSize() int {
	switch {
	case w.Scenarios.FansOut():
		return fanout.TagSize
	case w.callback != nil:
		return reply.MarkSize
	}
	return 0
}

// Package websocket loads WebSocket servers: echo, fan-out, listening and holding.
package websocket

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
)

// Protocol is WebSocket, as RFC 6455 defines it.
var Protocol = protocol.Protocol{
	Name: "WebSocket",
	Schemes: []protocol.Scheme{
		{Name: "ws", Port: 80},
		{Name: "wss", Port: 443, TLS: true},
	},
	New: func() protocol.Settings { return new(settings) },
}

// plainSubprotocols matches a list of names that are well known or end in a version. Any
// other may be a token, since a browser can set no other header of an upgrade.
var plainSubprotocols = regexp.MustCompile(`(?i)^(\s*(graphql(-transport)?-ws|(mqtt|ocpp|amqp)[a-z]{0,4}[\d.]*|(v1\d\.)?stomp|wamp(\.2\.[a-z.]+)?|` +
	`xmpp|sip|soap|coap|json|binary|base64|chat|echo(-protocol)?|actioncable-[a-z1-]+|access_token|bearer|[a-z._-]+[._-]v\d\d?)\s*(,|$))+$`)

type settings struct {
	realtime.Settings
	message       option.Data
	frame         string
	reply         string
	subprotocols  []string
	firstMessages []option.Data
	firstReply    string
	rules         []string
	ping          time.Duration
}

func (s *settings) Options() []option.Option {
	return s.Settings.Options("64", []option.Option{
		{Name: "message", Arg: "TEXT", Help: "what to send, or @FILE; {payload} stands for --size bytes", Set: option.Text(&s.message)},
		{Name: "frame", Arg: "TYPE", Default: "auto", Choices: []string{"auto", "text", "binary"},
			Help: "type of the frames; auto is binary for a plain echo", Set: option.Text(&s.frame)},
		{Name: "reply", Arg: "TEXT", Help: "the reply is no echo, but the next message that holds this text; * is any", Set: option.Text(&s.reply)},
		{Name: "subprotocol", Arg: "NAME", Repeats: true, Secret: true, Public: plainSubprotocols.MatchString,
			Help: "offer a subprotocol", Set: s.addSubprotocols},
		{Name: "first-message", Arg: "TEXT", Repeats: true, Secret: true,
			Help: "send this, or @FILE, on connecting, to log in or subscribe", Set: option.List(&s.firstMessages)},
		{Name: "first-reply", Arg: "TEXT", Help: "a connection is ready once a message holds this text; * is any", Set: option.Text(&s.firstReply)},
		{Name: "on-message", Arg: "RULE", Repeats: true, Secret: true,
			Help: "answer a message of the target's, as in 'PING * => PONG *'", Set: option.List(&s.rules)},
		{Name: "ping", Arg: "DURATION", Help: "ping this often, and close a connection that does not answer", Set: option.Duration(&s.ping)},
	}...)
}

func (s *settings) addSubprotocols(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); !httpguts.ValidHeaderFieldName(name) {
			return errors.New("a subprotocol is one word, such as graphql-transport-ws")
		}
		s.subprotocols = append(s.subprotocols, name)
	}
	return nil
}

func (s *settings) Workload(from protocol.Target) (protocol.Workload, error) {
	base, err := s.Load(from, Protocol.Schemes)
	if err != nil {
		return nil, err
	}
	w := &workload{
		Base: base, subprotocols: s.subprotocols, ping: s.ping,
		reply: realtime.NewPattern(s.reply), firstReply: realtime.NewPattern(s.firstReply),
	}
	w.Secrets = append(w.Secrets, slices.DeleteFunc(slices.Clone(s.subprotocols), plainSubprotocols.MatchString)...)
	if err := s.compileFirstMessages(w, from.Inputs); err != nil {
		return nil, fmt.Errorf("--first-message: %w", err)
	}
	if err := s.compileMessage(w, from.Inputs); err != nil {
		return nil, fmt.Errorf("--message: %w", err)
	}
	for _, text := range s.rules {
		r, err := w.compileRule(text)
		if err != nil {
			return nil, fmt.Errorf("--on-message: %w", err)
		}
		w.rules = append(w.rules, r)
	}
	s.Plan.ByName, s.Plan.OwnGroup = true, !w.message.Has(realtime.To)
	return w, cmp.Or(s.checkScenario(w), base.Templates.Check())
}

func (s *settings) compileFirstMessages(w *workload, inputs option.Inputs) error {
	for _, data := range s.firstMessages {
		text, err := data.Read(inputs)
		if err != nil {
			return err
		}
		first := firstMessage{op: ws.OpText}
		if s.frame == "binary" || !utf8.Valid(text) {
			first.op = ws.OpBinary
		}
		if first.text, err = w.CompilePerConn(string(text), realtime.PlaceOf(string(text))); err != nil {
			return err
		}
		w.firstMessages = append(w.firstMessages, first)
		w.Secrets = append(w.Secrets, realtime.SecretsIn(string(text))...)
	}
	return nil
}

func (s *settings) compileMessage(w *workload, inputs option.Inputs) error {
	text, err := cmp.Or(s.message, "{payload}").Read(inputs)
	if err != nil {
		return err
	}
	if w.message, err = w.Compile(string(text), realtime.PlaceOf(string(text))); err != nil {
		return err
	}
	plainEcho := s.message == "" && !s.Plan.FansOut()
	switch w.op = ws.OpText; {
	case s.frame == "text" && !utf8.Valid(text):
		return errors.New("a text frame must be UTF-8, and this is not: use --frame binary")
	case s.frame == "binary", s.frame == "auto" && (plainEcho || !utf8.Valid(text)):
		w.op = ws.OpBinary
	}
	w.marked = w.message.Has(realtime.Payload) && s.Size >= reply.MarkSize
	if !s.Plan.Silent() {
		w.SetMessage(&w.message, true)
	}
	return nil
}

func (s *settings) checkScenario(w *workload) error {
	names := func(field int) bool {
		return w.UsesField(field) || slices.ContainsFunc(w.rules, func(r rule) bool { return r.answer.Has(field) }) ||
			slices.ContainsFunc(w.firstMessages, func(m firstMessage) bool { return m.text.Has(field) })
	}
	direct := s.Plan.Has(fanout.Connection, fanout.User)
	switch {
	case s.Plan.Silent() && (s.message != "" || s.reply != ""):
		return errors.New("listen and hold send no --message and await no --reply: to subscribe, use --first-message")
	case !s.Plan.FansOut() && w.message.Has(realtime.To):
		return errors.New("an echo has no {to}: remove it, or choose another --scenario")
	case !s.Plan.FansOut():
		return nil
	case s.reply != "":
		return errors.New("--reply is for --scenario echo: other messages are followed by their {payload}")
	case !w.message.Has(realtime.Payload):
		return errors.New("--message needs {payload} in this scenario: it carries the sender and the time")
	case s.Size < fanout.TagSize:
		return fmt.Errorf("--size must be at least %d in this scenario, to carry the sender and the time", fanout.TagSize)
	case s.Plan.Has(fanout.Group) && !names(realtime.Group):
		return errors.New("the target must learn each connection's group: put {group} in the URL, a header or --first-message")
	case direct && !names(realtime.Client):
		return errors.New("the target must learn each connection's name: put {client} in the URL, a header or --first-message")
	case (direct || len(s.Plan.Mix) > 1) && !w.message.Has(realtime.To):
		return errors.New("the target must learn whom a message is for: put {to} in --message")
	}
	return nil
}

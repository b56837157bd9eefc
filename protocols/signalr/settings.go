// Package signalr loads SignalR hubs, on ASP.NET Core and classic ASP.NET, and Azure SignalR Service.
package signalr

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/realtime"
)

// Protocol is SignalR, of either generation.
var Protocol = protocol.Protocol{
	Name: "SignalR",
	Schemes: []protocol.Scheme{
		{Name: "signalr+http", Port: 80},
		{Name: "signalr+https", Port: 443, TLS: true},
	},
	New: func() protocol.Settings { return new(settings) },
}

type transport string

const (
	webSocket   transport = "websocket"
	serverSent  transport = "sse"
	longPolling transport = "longpoll"
)

const messagePack = "messagepack"

type settings struct {
	realtime.Settings
	hubSettings
	azureSettings

	transport       transport
	hubProtocol     string
	skipNegotiation bool
	skipProbe       bool
	ping            time.Duration
	serverTimeout   time.Duration
}

func (s *settings) Options() []option.Option {
	own := []option.Option{
		{Name: "transport", Arg: "NAME", Default: string(webSocket), Basic: true, Help: "how messages travel",
			Choices: []string{string(webSocket), string(serverSent), string(longPolling)}, Set: option.Text(&s.transport)},
		{Name: "hub-protocol", Arg: "NAME", Default: "json", Basic: true, Help: "how messages are encoded",
			Choices: []string{"json", messagePack}, Set: option.Text(&s.hubProtocol)},
		{Name: "skip-negotiation", Help: "open the WebSocket without negotiating first", Set: option.Switch(&s.skipNegotiation)},
		{Name: "skip-probe", Help: "do not check the hub with one message before the run", Set: option.Switch(&s.skipProbe)},
		{Name: "ping", Arg: "DURATION", Default: "15s", Help: "ping after this long without sending", Set: option.Duration(&s.ping)},
		{Name: "server-timeout", Arg: "DURATION", Default: "30s", Help: "close a connection on which the hub is silent this long; 0 is never", Set: option.Duration(&s.serverTimeout)},
	}
	return s.Settings.Options("2KB", append(append(own, s.hubSettings.options()...), s.azureSettings.options()...)...)
}

func (s *settings) Workload(from protocol.Target) (protocol.Workload, error) {
	base, err := s.Load(from, Protocol.Schemes)
	if err != nil {
		return nil, err
	}
	w := &workload{Base: base, settings: s, encoding: jsonEncoding{}, aborting: make(chan struct{}, maxAborts)}
	w.isClassic.Store(s.classicHub != "")
	if s.hubProtocol == messagePack {
		w.encoding = packEncoding{}
	}
	if w.service, err = s.service(base, from.Inputs); err != nil {
		return nil, err
	}
	if w.hub, err = s.describeHub(base, from.Inputs, w.service != nil); err != nil {
		return nil, err
	}
	if len(w.hub.calls) > 0 { // the calls of a mix differ only in their recipient
		w.SetMessage(&w.hub.calls[0].arguments, s.hubProtocol != messagePack)
	}
	return w, cmp.Or(s.check(w), base.Templates.Check())
}

func (s *settings) check(w *workload) error {
	switch {
	case s.transport == serverSent && s.hubProtocol == messagePack:
		return errors.New("server-sent events carry only text: use --hub-protocol json, or another --transport")
	case s.classicHub != "" && (s.skipNegotiation || w.service != nil):
		return errors.New("--hub is for a classic server, which has neither --skip-negotiation nor a serverless mode")
	case s.skipNegotiation && s.transport != webSocket:
		return errors.New("only --transport websocket can skip negotiation")
	case s.skipNegotiation && w.service != nil && s.Plan.Has(fanout.Connection, fanout.Group):
		return errors.New("this scenario needs the connection ids that negotiation gives: leave out --skip-negotiation")
	case w.hub.carries && s.Size < w.markSize():
		return fmt.Errorf("--size must be at least %d in this scenario, so that a message can be followed", w.markSize())
	}
	return nil
}

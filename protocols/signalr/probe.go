package signalr

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/fanout"
)

const (
	// probeTries tolerates a hub that fails or loses only some messages.
	probeTries = 3
	// callbackWait is how long the first probe waits for its callback after its completion.
	callbackWait = time.Second
	probeMark    = "probe"
)

// A mismatch is a wrong answer to a probe, which is worth trying again.
type mismatch struct{ error }

// probe sends one message of each scenario before the run. A hub silently ignores a bad
// invocation that has no id, so a run against the wrong hub would only time out.
func (w *workload) probe(ctx context.Context) error {
	for op := range w.Scenarios.Mix {
		var err error
		for try := range probeTries {
			err = w.probeOnce(ctx, op, callbackWait<<try)
			if _, again := errors.AsType[mismatch](err); !again {
				break
			}
		}
		if err != nil {
			return errors.New(protocol.Cause(err))
		}
	}
	return nil
}

func (w *workload) probeOnce(ctx context.Context, op int, wait time.Duration) error {
	dialing, cancel := context.WithTimeout(ctx, w.Run.Timeout())
	defer cancel()
	c, err := w.connect(dialing, 0)
	if err != nil {
		return err
	}
	defer c.close()

	ctx, giveUp := context.WithTimeout(ctx, w.Run.Timeout())
	defer giveUp()
	p := &probe{client: c, scenario: w.Scenarios.Mix[op].Scenario, call: w.hub.calls[op]}
	p.awaitsCallback = w.hub.callback != nil && (!w.Scenarios.SkipSender || p.scenario != fanout.Broadcast && p.scenario != fanout.Group)
	var timer *time.Timer
	p.onCompletion = func() { timer = time.AfterFunc(wait, giveUp) }
	err = dial.During(ctx, c.link.Socket, func() error { return p.exchange(ctx) })
	if timer != nil {
		timer.Stop()
	}
	return p.verdict(err)
}

type probe struct {
	*client
	scenario       fanout.Scenario
	call           call
	awaitsCallback bool
	onCompletion   func()

	completed, delivered bool
	problem              string
	otherCallback        string // by which the payload came instead
}

func (p *probe) exchange(ctx context.Context) error {
	values := p.SlotValues(0)
	values.Mark, values.Filler = []byte(probeMark), p.Filler[min(len(probeMark), len(p.Filler)):]
	switch p.scenario {
	case fanout.Broadcast:
		values.To = []byte(fanout.EveryoneName)
	case fanout.Group:
		values.To = fanout.AppendGroupName(nil, values.Group)
	case fanout.User:
		values.To = fanout.AppendClientName(nil, values.Slot)
	default:
		values.To = []byte(p.id)
	}
	var id string
	var err error
	if arguments := values.Append(nil, &p.call.arguments); p.service == nil {
		id, err = p.begin(p.call.method, arguments)
	} else if err = p.callREST(ctx, p.restSend(p.scenario, values.To, arguments)); err == nil {
		p.complete()
	}
	if err != nil {
		return err
	}
	return p.await(func(m message) { p.observe(m, id) }, p.decided)
}

func (p *probe) complete() {
	if !p.completed {
		p.completed = true
		p.onCompletion()
	}
}

func (p *probe) observe(m message, id string) {
	ours := bytes.Contains(m.arguments, []byte(probeMark))
	switch {
	case m.kind != invocation && string(m.id) == id: // a stream's first item will do
		if p.complete(); m.failed {
			p.problem = cmp.Or(m.problem, "no reason given")
		}
	case m.calls(p.hub.callback) && (ours || !p.hub.carries):
		p.delivered = true
	case ours:
		p.otherCallback = string(m.target)
	}
}

func (p *probe) decided() bool {
	return p.delivered && p.awaitsCallback || p.problem != "" || p.completed && (!p.awaitsCallback || p.otherCallback != "")
}

func (p *probe) verdict(err error) error {
	what, fix := p.call.method, "see --hub-version, or --method, --arguments and --callback"
	if p.service != nil {
		what = "a REST send"
	} else if p.hub.custom {
		fix = "check --method, --arguments and --stream"
	}
	gaveUp := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	switch {
	case p.problem != "":
		return mismatch{fmt.Errorf("the hub does not take %s (%s): %s", what, fix, p.problem)}
	case p.otherCallback != "" && !p.delivered && p.awaitsCallback:
		return mismatch{fmt.Errorf("the hub answers %s with %s, not %s: see --callback and --hub-version", what, p.otherCallback, p.hub.callback)}
	case p.decided():
		return nil
	case gaveUp && p.completed:
		return mismatch{fmt.Errorf("the hub took %s, but no %s came back: see --callback, --completion and --skip-sender", what, p.hub.callback)}
	case gaveUp:
		return fmt.Errorf("the hub did not answer %s within --timeout", what)
	}
	return err
}

package journey

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

// A Program is a compiled script, with the state of its users. It serves one run.
type Program struct {
	Journeys   []protocol.Journey
	Operations []string // the names of the journeys' requests
	Secrets    []string // from the environment

	setup, login *flow
	journeys     []*flow
	weights      protocol.Weights
	again        LoginAgain
	set          *template.Set
	variables    *template.Variables
	// These are the indexes of built-in variables, or none if they are not in use.
	status, cookies int

	users protocol.PerUser[userState]
	trace func(protocol.Trace)
	tried atomic.Int64 // journeys, while tracing
}

type userState struct {
	cursor   cursor
	renewAt  time.Duration // of its login
	loggedIn bool
	resent   bool // its current request has already triggered a new login
}

// Trace turns on tracing: the program shows each action, runs the journeys in turn, takes
// every chance branch and skips think times.
func (p *Program) Trace(show func(protocol.Trace)) { p.trace = show }

func (p *Program) note(note protocol.Note) {
	if p.trace != nil {
		p.trace(protocol.Trace{Note: note})
	}
}

func (p *Program) put(verb string, user int32, variable int, value template.Value) {
	p.variables.Put(user, variable, value)
	if p.trace == nil {
		return
	}
	note := protocol.Note{Text: verb + " " + p.variables.Names()[variable] + " =", Value: value.Text}
	if value.Type == template.Unset {
		note.Text += " nothing"
	} else if note.Value = string([]byte(value.Text)); p.variables.IsSecret(variable) {
		note.Secrets = template.Value{Text: note.Value, Type: value.Type}.Secrets()
	}
	p.note(note)
}

// DrawJourney chooses a journey by their weights.
func (p *Program) DrawJourney(random *rand.Rand) int {
	if p.trace != nil {
		return int(p.tried.Add(1)-1) % len(p.journeys)
	}
	var drawn protocol.Request
	p.weights.Draw(&drawn, random)
	return int(drawn.Op)
}

// Begin starts a user on a journey.
func (p *Program) Begin(user int32, journey int, random *rand.Rand) {
	c := &p.users.Own(user).cursor
	clear(c.loops)
	*c = cursor{flow: p.journeys[journey], loops: c.loops[:0]}
	p.set.DrawRow(user, random.Uint64)
	if p.trace != nil {
		p.trace(protocol.Trace{Title: "journey " + c.flow.name})
	}
}

// Next runs a user's journey up to its next move.
func (p *Program) Next(user int32, random *rand.Rand) protocol.Action {
	u := p.users.Own(user)
	u.resent = false
	move, _ := p.advance(&u.cursor, user, random)
	return move
}

// LoginDue reports whether a user has to log in before its next journey.
func (p *Program) LoginDue(user int32, now time.Duration) bool {
	if len(p.login.code) == 0 {
		return false
	}
	u := p.users.Own(user)
	return !u.loggedIn || p.again.Every > 0 && now >= u.renewAt
}

// LoggedIn records the result of a journey user's login, and when to renew it.
func (p *Program) LoggedIn(user int32, began time.Duration, ok bool) {
	u := p.users.Own(user)
	u.loggedIn, u.renewAt = ok, began+protocol.Renewal(p.again.Every, rand.Float64())
}

// RenewsOn reports whether a status asks for a new login.
func (p *Program) RenewsOn(status int) bool { return slices.Contains(p.again.Statuses, status) }

// MayResend returns true only the first time that it is called for a user's current request.
func (p *Program) MayResend(user int32) bool {
	u := p.users.Own(user)
	first := !u.resent
	u.resent = true
	return first
}

// SetCookies gives the protocol behind a login the user's Cookie header.
func (p *Program) SetCookies(user int32, header string) {
	if p.cookies != none {
		p.variables.Put(user, p.cookies, template.Value{Text: header, Type: template.String})
	}
}

// Send makes a request and waits for its outcome. It returns the latency.
type Send func(ctx context.Context, request *Request, user int32) (time.Duration, error)

// Login runs a user's login to its end, and returns the sum of its requests' latencies.
func (p *Program) Login(ctx context.Context, user int32, random *rand.Rand, send Send) (latency time.Duration, err error) {
	p.set.WithOwnRow(user, func() { latency, err = p.run(ctx, p.login, user, random, send) })
	return latency, err
}

func (p *Program) run(ctx context.Context, f *flow, user int32, random *rand.Rand, send Send) (sum time.Duration, err error) {
	if p.trace != nil && len(f.code) > 0 {
		p.trace(protocol.Trace{Title: f.name})
	}
	for c := (cursor{flow: f}); err == nil; {
		move, request := p.advance(&c, user, random)
		switch move.Kind {
		case protocol.Send:
			var latency time.Duration
			latency, err = send(ctx, request, user)
			sum += latency
		case protocol.GiveUp:
			err = errors.New(move.Cause)
		default:
			select {
			case <-time.After(move.Pause):
			case <-ctx.Done():
				err = ctx.Err()
			}
			if move.Kind == protocol.Finish && err == nil {
				return sum, nil
			}
		}
	}
	return sum, fmt.Errorf("%s failed: %w", f.name, err)
}

// ReadsBody reports whether the request needs its reply's body.
func (s *Request) ReadsBody() bool {
	return slices.ContainsFunc(s.captures, func(c capture) bool { return c.readsBody() })
}

// Inspects reports whether the request has captures or checks.
func (s *Request) Inspects() bool { return s.captures != nil || s.checks != nil }

// Take makes a request's captures and then its checks. It returns the cause if one fails.
func (s *Request) Take(reply *Reply, user int32, random *rand.Rand) (cause string) {
	p := s.program
	if p.status != none {
		p.variables.Put(user, p.status, template.Value{Text: strconv.Itoa(reply.Status), Type: template.Encoded})
	}
	for i := range s.captures {
		c := &s.captures[i]
		value := c.take(reply, user, random)
		switch {
		case value.Type != template.Unset:
		case c.fallback != nil:
			value = template.Value{Text: *c.fallback, Type: template.Untyped}
		case !c.optional:
			p.explain(c, reply)
			return c.missed
		}
		p.put("captured", user, c.variable, value)
	}
	for _, check := range s.checks {
		if cause := p.require(check, user, random); cause != "" {
			return cause
		}
	}
	return ""
}

func (p *Program) explain(c *capture, reply *Reply) {
	if p.trace == nil {
		return
	}
	why := "finds nothing in this reply"
	if c.source == "json" && !reply.IsJSON() {
		why = "needs JSON, which this reply is not"
	}
	p.note(protocol.Note{Text: withOrigin(c.Origin, fmt.Errorf("%s: %s %s", c.source, c.selector, why)).Error()})
}

// WrapError prefixes err with the request's name, unless it has that already.
func (s *Request) WrapError(err error) error {
	if strings.HasPrefix(err.Error(), s.Name+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", s.Name, err)
}

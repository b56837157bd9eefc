package sim

import (
	"context"
	"errors"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// LoginOp is the Op with which a login comes to Serve.
const LoginOp = -1

// A Journey makes a target's operations one journey, with a pause after each but the last.
type Journey struct {
	Think time.Duration
	Login bool // Serve is asked for each, as LoginOp

	users protocol.PerUser[userProgress]
}

type userProgress struct {
	moves    int
	loggedIn bool
}

func (t *Server) describeJourney(d *protocol.Description) {
	thinking := t.Journey.Think * time.Duration(len(d.Operations)-1)
	d.Journeys = []protocol.Journey{{Name: "visit", End: len(d.Operations), Share: 1, Thinking: thinking, LongestThinking: thinking}}
	if t.Journey.Login {
		d.Login = &protocol.Login{Run: t.login}
	}
}

func (t *Server) login(ctx context.Context, user int32) (time.Duration, error) {
	reply, _ := t.serve(Request{At: t.run.Now(), User: int(user), Op: LoginOp})
	if err := sleep(ctx, reply.After); err != nil {
		return 0, err
	}
	if reply.Cause != "" {
		return reply.After, errors.New(reply.Cause)
	}
	t.Journey.users.Own(user).loggedIn = true
	return reply.After, nil
}

type journeyWorker struct {
	*worker
	journey *Journey
}

func (journeyWorker) DrawJourney() int          { return 0 }
func (w journeyWorker) Begin(user int32, _ int) { w.journey.users.Own(user).moves = 0 }

func (w journeyWorker) LoginDue(user int32) bool {
	return w.journey.Login && !w.journey.users.Own(user).loggedIn
}

func (w journeyWorker) Next(user int32) protocol.Action {
	u := w.journey.users.Own(user)
	switch u.moves++; {
	case u.moves == 2*len(w.target.Operations):
		return protocol.Action{Kind: protocol.Finish}
	case u.moves%2 == 0:
		return protocol.Action{Kind: protocol.Think, Pause: w.journey.Think}
	}
	return protocol.Action{Kind: protocol.Send, Op: uint16(u.moves / 2)}
}

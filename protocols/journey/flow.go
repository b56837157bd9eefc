package journey

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/expression"
	"github.com/knee/knee/protocols/template"
)

// maxInstructions limits the instructions between two requests, since they block the shard.
const maxInstructions = 100_000

// A flow is a list of entries, flattened so that a user's place in it is one number.
type flow struct {
	name                      string
	code                      []instruction
	thinking, longestThinking time.Duration
}

type instruction struct {
	do         action
	to         int
	chance     float64
	low, high  int64 // rounds or nanoseconds
	expression *boundExpression
	variable   int
	request    *Request
}

type action uint8

const (
	send        action = iota // send request
	think                     // pause for low to high
	assign                    // set variable to expression
	require                   // fail unless expression holds
	byChance                  // go on with the probability chance, or else jump
	onCondition               // go on if expression holds, or else jump
	beginRounds               // a loop of low to high rounds
	beginItems                // a loop through the list that expression gives
	nextRound                 // put the next item in variable, or else leave the loop and jump
	untilMet                  // leave the loop if expression holds, or else pause for low and jump
	jump
)

// A cursor is a user's place in a flow.
type cursor struct {
	flow  *flow
	next  int
	loops []loop
}

type loop struct {
	left  int64
	items []any // of a for-each; left counts those still to come
}

func between(low, high int64, random *rand.Rand) int64 { return low + random.Int64N(high-low+1) }

// advance runs a user's flow up to its next request or pause. request is set for a Send.
func (p *Program) advance(c *cursor, user int32, random *rand.Rand) (move protocol.Action, request *Request) {
	code := c.flow.code
	for range maxInstructions {
		if c.next == len(code) {
			return protocol.Action{Kind: protocol.Finish}, nil
		}
		in := &code[c.next]
		c.next++
		var pause time.Duration
		var cause string
		switch in.do {
		case send:
			if cause = p.missingValue(in.request, user); cause == "" {
				return protocol.Action{Kind: protocol.Send, Op: in.request.Op}, in.request
			}
		case think:
			pause = p.think(in, random)
		case untilMet:
			pause, cause = p.poll(c, in, user, random)
		default:
			cause = p.execute(c, in, user, random)
		}
		switch {
		case cause != "":
			p.note(protocol.Note{Text: cause, Failed: true})
			return protocol.Action{Kind: protocol.GiveUp, Cause: cause}, nil
		case pause > 0 && c.next == len(code):
			return protocol.Action{Kind: protocol.Finish, Pause: pause}, nil
		case pause > 0:
			return protocol.Action{Kind: protocol.Think, Pause: pause}, nil
		}
	}
	return protocol.Action{Kind: protocol.GiveUp, Cause: c.flow.name + ": its loops run too long without a request"}, nil
}

// missingValue returns the cause for which a request cannot be written, if there is one.
func (p *Program) missingValue(request *Request, user int32) string {
	for _, use := range request.uses {
		if value, name := p.variables.Get(user, use.Variable), p.variables.Names()[use.Variable]; value.Type == template.Unset {
			return request.Name + ": {" + name + "} has no value"
		} else if !use.Fits(value) {
			return request.Name + ": {" + name + "} holds a line break, which cannot go in a header"
		}
	}
	return ""
}

func (p *Program) think(in *instruction, random *rand.Rand) time.Duration {
	pause := time.Duration(between(in.low, in.high, random))
	if p.trace != nil {
		p.note(protocol.Note{Text: "a run would think for " + units.Duration(pause.Round(time.Millisecond))})
		return 0
	}
	return pause
}

func (p *Program) poll(c *cursor, in *instruction, user int32, random *rand.Rand) (pause time.Duration, cause string) {
	met, cause := p.test(in.expression, user, random)
	last := len(c.loops) - 1
	switch c.loops[last].left--; {
	case cause != "":
	case met:
		c.loops = c.loops[:last]
	case c.loops[last].left == 0:
		cause = fmt.Sprintf("%s did not hold in %d tries", in.expression.label, in.high)
	default:
		c.next, pause = in.to, time.Duration(in.low)
	}
	return pause, cause
}

func (p *Program) execute(c *cursor, in *instruction, user int32, random *rand.Rand) (cause string) {
	goOn := true
	switch in.do {
	case assign:
		result, err := in.expression.value(user, random)
		return p.assign(in, user, result, err)
	case require:
		return p.require(in.expression, user, random)
	case byChance:
		goOn = random.Float64() < in.chance || p.trace != nil && in.chance > 0
	case onCondition:
		goOn, cause = p.test(in.expression, user, random)
	case beginRounds:
		low := in.low
		if p.trace != nil {
			low = min(max(low, 1), in.high)
		}
		c.loops = append(c.loops, loop{left: between(low, in.high, random)})
	case beginItems:
		result, err := in.expression.value(user, random)
		var items []any
		if err == nil {
			items, err = expression.List(result)
		}
		c.loops, cause = append(c.loops, loop{int64(len(items)), items}), p.causeOf(in.expression, user, err)
	case nextRound:
		l := &c.loops[len(c.loops)-1]
		if goOn = l.left > 0; !goOn {
			*l, c.loops = loop{}, c.loops[:len(c.loops)-1]
		} else if l.left--; in.variable != none {
			cause = p.assign(in, user, l.items[len(l.items)-1-int(l.left)], nil)
		}
	case jump:
		goOn = false
	}
	if !goOn {
		c.next = in.to
	}
	return cause
}

func (p *Program) assign(in *instruction, user int32, result any, err error) (cause string) {
	value, unfit := storable(result)
	if err == nil && unfit != nil {
		return p.variables.Names()[in.variable] + ": " + unfit.Error()
	}
	if err == nil {
		p.put("set", user, in.variable, value)
	}
	return p.causeOf(in.expression, user, err)
}

func (p *Program) test(f *boundExpression, user int32, random *rand.Rand) (holds bool, cause string) {
	holds, err := f.holds(user, random)
	if p.trace != nil && err == nil {
		p.note(protocol.Note{Text: fmt.Sprintf("%s is %t", f.label, holds)})
	}
	return holds, p.causeOf(f, user, err)
}

func (p *Program) require(check *boundExpression, user int32, random *rand.Rand) (cause string) {
	holds, cause := p.test(check, user, random)
	if !holds && cause == "" {
		return check.label + " failed"
	}
	return cause
}

// causeOf words an error of an expression, which may quote the user's values.
func (p *Program) causeOf(f *boundExpression, user int32, err error) string {
	if err == nil {
		return ""
	}
	if f.secret {
		return f.label + ": " + expression.WithoutValues(err, redact.Mask)
	}
	return f.label + ": " + redact.Line(err.Error(), p.set.Secrets(user)...)
}

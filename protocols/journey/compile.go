package journey

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/template"
)

const (
	none = -1
	// statusName is the variable that holds the status of the user's last reply.
	statusName = "status"
	// CookiesName is the variable that holds the Cookie header for a protocol behind a login.
	CookiesName = "login_cookies"
	maxRequests = 2000
	// usualItems is how many rounds a for-each is assumed to have, when think times are added up.
	usualItems = 3
)

// A Stage is a part of a script.
type Stage uint8

// The stages.
const (
	InSetup Stage = iota
	InLogin
	InJourney
)

// Requests is the protocol's part in compiling.
type Requests interface {
	// Add compiles what an entry sends, for its request, and returns a name for it.
	Add(entry *Entry, request *Request) (name string, err error)
}

// A Request is one request of a script.
type Request struct {
	Name  string
	Stage Stage
	Op    uint16 // set by the protocol; in journeys it counts from 0
	// Has reports whether all variables in a text are set by this point. It is valid only during Add.
	Has func(text string) bool

	program  *Program
	uses     []template.Use
	captures []capture
	checks   []*boundExpression
}

type compiler struct {
	*Program
	inputs      option.Inputs
	protocol    Requests
	stage       Stage
	flow        *flow
	requests    []*Request
	known       map[int]bool // the variables that have been set by this point
	conditional bool         // this point lies within an if
}

// Compile checks a script. Its variables are added to set, which has nothing compiled yet.
func Compile(script *Script, set *template.Set, inputs option.Inputs, requests Requests) (*Program, error) {
	p := &Program{set: set, again: script.LoginAgain, status: none, cookies: none}
	p.variables = set.UseVariables(script.Login != nil || script.Journeys != nil)
	c := &compiler{Program: p, inputs: inputs, protocol: requests, known: map[int]bool{}}
	if script.Login == nil && (p.again.Statuses != nil || p.again.Every > 0) {
		return nil, errors.New("login-again needs a login")
	}
	err := cmp.Or(c.declare(script.Setup), c.declare(script.Login))
	for _, j := range script.Journeys {
		err = cmp.Or(err, c.declare(j.Flow))
	}
	if err == nil && script.Login != nil && script.Journeys == nil {
		p.cookies, err = set.Declare(CookiesName, true)
	}
	if err != nil {
		return nil, err
	}
	if p.setup, err = c.compileFlow(InSetup, script.Setup); err != nil {
		return nil, err
	}
	if p.login, err = c.compileFlow(InLogin, script.Login); err != nil {
		return nil, err
	}
	return p, c.compileJourneys(script.Journeys)
}

func (c *compiler) declare(entries []Entry) error {
	for i := range entries {
		e := &entries[i]
		declare := func(name string, secret bool, origin string) error {
			if _, err := c.set.Declare(name, secret); err != nil {
				return withOrigin(origin, err)
			}
			return nil
		}
		err := c.declare(e.Flow)
		if e.ForEach != "" {
			err = cmp.Or(err, declare(e.As, false, e.Origin))
		}
		for _, assignment := range e.Set {
			err = cmp.Or(err, declare(assignment.Key, false, assignment.Origin))
		}
		for _, capture := range e.Captures {
			err = cmp.Or(err, declare(capture.Variable, capture.secret, capture.Origin))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// define records that a variable is set from here on. secret marks one derived from a secret.
func (c *compiler) define(name string, secret bool) int {
	variable, _ := c.set.Declare(name, secret) // declare has already reported any error
	c.known[variable] = true
	return variable
}

func (c *compiler) compileJourneys(journeys []Journey) (err error) {
	atStart := c.known
	c.requests = nil
	for _, j := range journeys {
		about := protocol.Journey{First: len(c.requests), Share: j.Weight}
		c.known = maps.Clone(atStart)
		f, err := c.compileFlow(InJourney, j.Flow)
		if about.End = len(c.requests); err != nil {
			return err
		}
		if about.End == about.First {
			return withOrigin(j.Origin, fmt.Errorf("the journey %s makes no request: give it a flow with at least one path", j.Name))
		}
		about.Name, about.Thinking, about.LongestThinking = cmp.Or(j.Name, c.requests[about.First].Name), f.thinking, f.longestThinking
		if slices.ContainsFunc(c.Journeys, func(other protocol.Journey) bool { return strings.EqualFold(other.Name, about.Name) }) {
			return withOrigin(j.Origin, fmt.Errorf("two journeys are named %s: rename one", about.Name))
		}
		f.name = about.Name
		c.journeys, c.Journeys = append(c.journeys, f), append(c.Journeys, about)
		c.weights.Add(j.Weight)
	}
	if journeys != nil && c.weights.Total() <= 0 {
		return errors.New("give at least one journey a weight above 0")
	}
	for i := range c.Journeys {
		c.Journeys[i].Share /= c.weights.Total()
	}
	c.nameOperations()
	return nil
}

// nameOperations tells apart requests of one name: by a number within a journey, and by
// their journeys' names otherwise.
func (c *compiler) nameOperations() {
	journeysWith := map[string]int{}
	for _, j := range c.Journeys {
		seen := map[string]int{}
		for _, request := range c.requests[j.First:j.End] {
			name, key := request.Name, strings.ToLower(request.Name)
			if seen[key]++; seen[key] > 1 {
				name = fmt.Sprintf("%s (%d)", name, seen[key])
			}
			journeysWith[strings.ToLower(name)]++
			c.Operations = append(c.Operations, name)
		}
	}
	for _, j := range c.Journeys {
		for op := j.First; op < j.End; op++ {
			if journeysWith[strings.ToLower(c.Operations[op])] > 1 {
				c.Operations[op] = j.Name + "/" + c.Operations[op]
			}
		}
	}
}

func (c *compiler) compileFlow(stage Stage, entries []Entry) (*flow, error) {
	c.stage, c.flow = stage, &flow{name: [...]string{"setup", "login", ""}[stage]}
	return c.flow, c.entries(entries, 1, 1)
}

// entries compiles a list. usually and atMost are how often it runs, for adding up think times.
func (c *compiler) entries(entries []Entry, usually, atMost float64) error {
	for i := range entries {
		if err := entries[i].check(); err != nil {
			return withOrigin(entries[i].Origin, err)
		}
		if err := c.entry(&entries[i], usually, atMost); err != nil {
			return err
		}
	}
	return nil
}

func (c *compiler) emit(in instruction) int {
	c.flow.code = append(c.flow.code, in)
	return len(c.flow.code) - 1
}

func (c *compiler) entry(e *Entry, usually, atMost float64) (err error) {
	defer func(guarded bool) { c.conditional = guarded }(c.conditional)
	var skips []int // instructions that may jump to the end
	if e.Chance < 1 {
		skips, usually = append(skips, c.emit(instruction{do: byChance, chance: e.Chance})), usually*e.Chance
	}
	if e.If != "" {
		condition, err := c.expression(e, e.Name, "if", e.If)
		if err != nil {
			return err
		}
		skips, c.conditional = append(skips, c.emit(instruction{do: onCondition, expression: condition})), true
	}
	switch {
	case e.Until != "":
		err = c.poll(e, usually, atMost)
	case e.ForEach != "":
		var list *boundExpression
		if list, err = c.expression(e, e.Name, "for-each", e.ForEach); err == nil {
			err = c.loop(e, instruction{do: beginItems, expression: list}, c.define(e.As, list.secret), usually*usualItems, atMost*usualItems)
		}
	case e.RepeatMin != 1 || e.RepeatMax != 1:
		rounds := instruction{do: beginRounds, low: e.RepeatMin, high: e.RepeatMax}
		err = c.loop(e, rounds, none, usually*float64(e.RepeatMin+e.RepeatMax)/2, atMost*float64(e.RepeatMax))
	default:
		err = c.body(e, usually, atMost)
		c.think(e.ThinkMin, e.ThinkMax, usually, atMost)
	}
	for _, skip := range skips {
		c.flow.code[skip].to = len(c.flow.code)
	}
	return err
}

func (c *compiler) loop(e *Entry, begin instruction, item int, usually, atMost float64) error {
	c.emit(begin)
	top := c.emit(instruction{do: nextRound, variable: item})
	err := c.body(e, usually, atMost)
	c.think(e.ThinkMin, e.ThinkMax, usually, atMost)
	end := c.emit(instruction{do: jump, to: top})
	c.flow.code[top].to = end + 1
	return err
}

func (c *compiler) poll(e *Entry, usually, atMost float64) error {
	top, before := c.emit(instruction{do: beginRounds, low: int64(e.Tries), high: int64(e.Tries)})+1, len(c.requests)
	if err := c.body(e, usually, atMost*float64(e.Tries)); err != nil {
		return err
	}
	owner := e.Name
	if len(c.requests) > before {
		owner = cmp.Or(owner, c.requests[before].Name)
	}
	condition, err := c.expression(e, owner, "until", e.Until)
	c.emit(instruction{do: untilMet, expression: condition, to: top, low: int64(e.Every), high: int64(e.Tries)})
	c.addThinking(e.Every, e.Every, usually*float64(min(e.Tries-1, 1)), atMost*float64(e.Tries-1))
	c.think(e.ThinkMin, e.ThinkMax, usually, atMost)
	return err
}

func (c *compiler) think(low, high time.Duration, usually, atMost float64) {
	if high > 0 {
		c.emit(instruction{do: think, low: int64(low), high: int64(high)})
		c.addThinking(low, high, usually, atMost)
	}
}

func (c *compiler) addThinking(low, high time.Duration, usually, atMost float64) {
	const longest = float64(24 * time.Hour)
	f := c.flow
	f.thinking = time.Duration(min(float64(f.thinking)+usually*float64(low+high)/2, longest))
	f.longestThinking = time.Duration(min(float64(f.longestThinking)+atMost*float64(high), longest))
}

func (c *compiler) body(e *Entry, usually, atMost float64) error {
	for _, assignment := range e.Set {
		value, err := c.expression(e, e.Name, "set "+assignment.Key, assignment.Text)
		if err != nil {
			return err
		}
		c.emit(instruction{do: assign, expression: value, variable: c.define(assignment.Key, value.secret)})
	}
	if e.Request != nil {
		return c.request(e)
	}
	if err := c.entries(e.Flow, usually, atMost); err != nil {
		return err
	}
	checks, err := c.checks(e, e.Name)
	for _, check := range checks {
		c.emit(instruction{do: require, expression: check})
	}
	return err
}

func (c *compiler) checks(e *Entry, owner string) (checks []*boundExpression, err error) {
	for _, source := range e.Checks {
		check, err := c.expression(e, owner, "check", source)
		if err != nil {
			return nil, err
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func (c *compiler) request(e *Entry) error {
	if len(c.requests) == maxRequests {
		return withOrigin(e.Origin, fmt.Errorf("a preset may have up to %d requests", maxRequests))
	}
	request := &Request{Stage: c.stage, program: c.Program, Has: c.has}
	name, err := c.protocol.Add(e, request)
	if bad, ok := errors.AsType[*template.Error](err); ok {
		return e.errorAt(bad.Placeholder, err)
	} else if err != nil {
		return withOrigin(e.Origin, err)
	}
	request.Name, request.uses = cmp.Or(e.Name, name), c.set.TakeUses()
	for _, use := range request.uses {
		if name := c.variables.Names()[use.Variable]; !c.known[use.Variable] && !c.conditional {
			return e.errorAt(name+"}", fmt.Errorf("{%s} has no value yet: capture or set it in an earlier entry, or in login or setup", name))
		}
	}
	for _, written := range e.Captures {
		one := capture{Capture: written, variable: c.define(written.Variable, false)}
		if err := one.compile(); err != nil {
			return withOrigin(written.Origin, fmt.Errorf("capture %s: %w", written.Variable, err))
		}
		one.missed = request.Name + ": nothing to capture for " + written.Variable
		request.captures = append(request.captures, one)
	}
	request.checks, err = c.checks(e, request.Name)
	c.requests = append(c.requests, request)
	c.emit(instruction{do: send, request: request})
	return err
}

func (c *compiler) has(text string) bool {
	for variable, name := range c.variables.Names() {
		if !c.known[variable] && (strings.Contains(text, "{"+name+"}") || strings.Contains(text, "{raw:"+name+"}")) {
			return false
		}
	}
	return true
}

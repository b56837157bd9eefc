// Package journey interprets what users do: the setup, the login and the journeys of a
// preset. It decides which request comes next and takes values out of replies. A protocol
// writes the requests and the engine keeps the time, so nothing here needs a socket.
package journey

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
)

const maxRounds = 1_000_000

// A Protocol is the [protocol.Settings] of a protocol that can make a script's requests.
type Protocol interface {
	protocol.Settings
	// Journeys is Workload for a script that has journeys.
	Journeys(protocol.Target, *Script) (protocol.Workload, error)
	// WithLogin wraps the workload that build makes, so that the script's setup and login run first. Those
	// go to the target's URL, and their variables reach build through its inputs.
	WithLogin(target protocol.Target, script *Script, build func(option.Inputs) (protocol.Workload, error)) (protocol.Workload, error)
}

// A Script is what users do, as it was written.
type Script struct {
	Setup, Login []Entry
	LoginAgain   LoginAgain
	Journeys     []Journey
}

// A Journey is one weighted flow.
type Journey struct {
	Origin string // the file and line, for errors
	Name   string // empty to go by that of its first request
	Weight float64
	Flow   []Entry
}

// LoginAgain says when a user's login is renewed.
type LoginAgain struct {
	Statuses []int
	Every    time.Duration
}

// Options binds the keys of login-again.
func (l *LoginAgain) Options() []option.Option {
	return []option.Option{
		{Name: "status", Repeats: true, Set: func(list string) error {
			for text := range strings.SplitSeq(list, ",") {
				status, _ := strconv.Atoi(strings.TrimSpace(text))
				if status < 300 || status > 599 {
					return fmt.Errorf("%.20q is not a status from 300 to 599, such as 401", text)
				}
				l.Statuses = append(l.Statuses, status)
			}
			return nil
		}},
		{Name: "every", Set: pause(&l.Every, time.Second)},
	}
}

// A Line is a value as it was written, and where.
type Line struct{ Key, Text, Origin string }

// An Entry is one item of a flow. Its parts run in the order of its fields.
type Entry struct {
	Origin string
	Lines  []Line // all of its values, for errors
	Name   string

	Chance float64
	If     string

	// At most one of these three makes a loop of the rest.
	RepeatMin, RepeatMax int64
	ForEach, As          string
	Until                string
	Tries                int
	Every                time.Duration

	Set      []Line            // a variable's name is the Key
	Request  protocol.Settings // nil if it makes none
	Captures []Capture
	Checks   []string
	Flow     []Entry

	ThinkMin, ThinkMax time.Duration
}

// Options binds the keys of an entry that hold single values and are no part of its request.
func (e *Entry) Options() []option.Option {
	return []option.Option{
		{Name: "name", Set: option.Text(&e.Name)},
		{Name: "chance", Default: "100%", Set: option.Parsed(&e.Chance, units.ParseShare)},
		{Name: "if", Set: option.Text(&e.If)},
		{Name: "repeat", Default: "1", Set: option.Range(&e.RepeatMin, &e.RepeatMax, func(text string) (n int64, err error) {
			err = option.Count(&n, 0, maxRounds)(text)
			return n, err
		})},
		{Name: "for-each", Set: option.Text(&e.ForEach)},
		{Name: "as", Default: "item", Set: option.Text(&e.As)},
		{Name: "until", Set: option.Text(&e.Until)},
		{Name: "tries", Default: "10", Set: option.Count(&e.Tries, 1, maxRounds)},
		{Name: "every", Default: "1s", Set: pause(&e.Every, 0)},
		{Name: "check", Repeats: true, Set: option.List(&e.Checks)},
		{Name: "think", Set: option.Range(&e.ThinkMin, &e.ThinkMax, func(text string) (d time.Duration, err error) {
			err = pause(&d, 0)(text)
			return d, err
		})},
	}
}

func pause(field *time.Duration, least time.Duration) func(string) error {
	return func(text string) error {
		err := option.Duration(field)(text)
		if err == nil && (*field < least || *field > 24*time.Hour) {
			err = fmt.Errorf("%.40q is out of range: give %s to 24h", text, units.Duration(least))
		}
		return err
	}
}

// Value returns what the entry gives a key, or "".
func (e *Entry) Value(key string) string {
	if i := slices.IndexFunc(e.Lines, func(l Line) bool { return l.Key == key }); i >= 0 {
		return e.Lines[i].Text
	}
	return ""
}

// errorAt places an error at the first of the entry's lines that holds a text.
func (e *Entry) errorAt(text string, err error) error {
	if i := slices.IndexFunc(e.Lines, func(l Line) bool { return text != "" && strings.Contains(l.Text, text) }); i >= 0 {
		return withOrigin(e.Lines[i].Origin, err)
	}
	return withOrigin(e.Origin, err)
}

func withOrigin(origin string, err error) error {
	if origin == "" {
		return err
	}
	return fmt.Errorf("%s: %w", origin, err)
}

func (e *Entry) check() error {
	has := func(key string) bool { return e.Value(key) != "" }
	switch {
	case has("repeat") && (has("for-each") || has("until")) || has("for-each") && has("until"):
		return errors.New("give only one of repeat, for-each and until: a flow of its own can hold another")
	case has("as") && !has("for-each"):
		return errors.New("as names the item of a for-each: add that, or leave it out")
	case (has("tries") || has("every")) && !has("until"):
		return errors.New("tries and every belong to an until: add that, or leave them out")
	case e.Request != nil && e.Flow != nil:
		return errors.New("an entry is either a request or a group with a flow: move the request's keys into the flow")
	case e.Request == nil && e.Captures != nil:
		return errors.New("there is no request to capture from: give the entry a path")
	}
	return nil
}

// A Capture takes a value out of a reply.
type Capture struct {
	Origin   string
	Variable string

	source, selector string
	pick             string
	secret, optional bool
	fallback         *string
}

var sources = []string{"json", "header", "cookie", "regex", "form"}

// Options binds the keys of a capture.
func (c *Capture) Options() (options []option.Option) {
	for _, source := range sources {
		options = append(options, option.Option{Name: source, Set: func(selector string) error {
			if c.source != "" {
				return errors.New("a capture takes only one of " + strings.Join(sources, ", "))
			}
			c.source, c.selector = source, selector
			return nil
		}})
	}
	return append(options,
		option.Option{Name: "pick", Default: "first", Choices: []string{"first", "last", "random", "all"}, Set: option.Text(&c.pick)},
		option.Option{Name: "secret", Default: "true", Set: option.Switch(&c.secret)},
		option.Option{Name: "optional", Set: option.Switch(&c.optional)},
		option.Option{Name: "default", Set: func(text string) error { c.fallback = &text; return nil }},
	)
}

// CapturesHeader reports whether the entry takes a value from a header of this name.
func (e *Entry) CapturesHeader(name string) bool {
	return slices.ContainsFunc(e.Captures, func(c Capture) bool { return c.source == "header" && strings.EqualFold(c.selector, name) })
}

// Package importer translates another load tester's command, or a file of traffic, into a plan.
package importer

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

// A Result is a translated command.
type Result struct {
	Tool string
	// Runs are made one after another. Only redis-benchmark makes more than one.
	Runs []NamedPlan
	// Notes name each flag that was left out, and what knee does differently. They hold no secret.
	Notes []string
	// Lost names what changes the requests, or where they go, and was not carried over.
	// Runs are then only a starting point, and must not be made unedited.
	Lost []string

	// Traffic marks a plan that is made of a recording, a log or a specification, and so has no target.
	Traffic bool
	// Secrets holds the recorded value of each environment variable that the plan refers to.
	Secrets map[string]string
}

// A NamedPlan is a plan, with a name if it is one of several.
type NamedPlan struct {
	Name string
	Plan plan.Plan
}

// A tool says how to read one program's command. Its flags are listed as
// "name|alias=", where = means that one takes a value.
type tool struct {
	name   string
	syntax syntax
	// flags change what is sent, or where. Those that translate does not take are lost.
	flags     string
	translate func(*command)
	// harmless flags do not change the requests. Those that translate does not take get a note.
	harmless string
	// needless flags change only the tool's own output, or ask for what knee always does.
	needless string
}

var tools = []tool{memtier, redisBenchmark, fortio, wrk, locust, curl}

// Tools lists the programs whose commands can be imported.
func Tools() (names []string) {
	for _, t := range tools {
		names = append(names, t.name)
	}
	return names
}

// Import translates a command, given as its words or as one text to be split as a shell would.
// The options are for a text that has several curl commands.
func Import(words []string, inputs option.Inputs, options traffic.Options) (Result, error) {
	if len(words) == 1 && !slices.Contains(Tools(), words[0]) {
		several, err := severalCurls(words[0])
		if err != nil {
			return Result{}, err
		} else if several != nil {
			return importCurls(several, inputs, options)
		}
		if words, err = Split(words[0], inputs); err != nil {
			return Result{}, err
		}
	}
	t, err := findTool(words)
	if err != nil {
		return Result{}, err
	}
	c := t.run(words[1:], inputs, false)
	if c.cannotEscape {
		c = t.run(words[1:], inputs, true)
	}
	if c.err != nil {
		return Result{}, fmt.Errorf("%s: %s", t.name, redact.Line(c.err.Error()))
	}
	if c.runs == nil {
		c.runs = []NamedPlan{{Plan: c.plan}}
	}
	c.reportUntaken()
	return Result{Tool: t.name, Runs: c.runs, Notes: c.notes, Lost: c.lost}, nil
}

func (t tool) run(words []string, inputs option.Inputs, noPlaceholders bool) *command {
	c := &command{inputs: inputs, noPlaceholders: noPlaceholders}
	if noPlaceholders {
		c.set("no-placeholders", "true")
		c.note("--no-placeholders is there because the command sends braces that knee would fill in")
	}
	if c.parse(t, words); c.err == nil {
		t.translate(c)
	}
	return c
}

func findTool(words []string) (tool, error) {
	known := "give a command of " + strings.Join(Tools(), ", ") + ", or one of " + strings.Join(FileKinds(), ", ") + " and a file"
	if len(words) == 0 {
		return tool{}, errors.New("nothing to import: " + known)
	}
	name := strings.TrimSuffix(path.Base(strings.ReplaceAll(words[0], `\`, "/")), ".exe")
	for _, t := range tools {
		if name == t.name || name == "memtier" && t.name == memtier.name {
			return t, nil
		}
	}
	return tool{}, fmt.Errorf("cannot import %.40q: %s", redact.URL(name), option.Hint(name, append(Tools(), FileKinds()...), known))
}

// A command holds the state of one translation. Only its first error is kept, so the steps need not check for one.
type command struct {
	inputs   option.Inputs
	uses     []*flagArg
	operands []string

	plan  plan.Plan
	runs  []NamedPlan
	notes []string
	lost  []string
	err   error

	// Braces are escaped where they stand. If some cannot be, as in a file, the
	// command is translated again with placeholders turned off.
	cannotEscape, noPlaceholders bool
}

// A flagArg is one flag on the command line.
type flagArg struct {
	flag
	typed, value string
	taken        bool
}

func (c *command) fail(format string, values ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, values...)
	}
}

func (c *command) note(format string, values ...any) {
	c.notes = append(c.notes, redact.Clean(fmt.Sprintf(format, values...)))
}

// lose records a part of the command that affects the requests and that knee cannot reproduce.
func (c *command) lose(format string, values ...any) {
	c.lost = append(c.lost, redact.Clean(fmt.Sprintf(format, values...)))
}

// take returns the uses of the named flags in order, and marks them as translated.
func (c *command) take(names ...string) (uses []*flagArg) {
	for _, u := range c.uses {
		if slices.Contains(names, u.name) {
			u.taken = true
			uses = append(uses, u)
		}
	}
	return uses
}

func (c *command) last(name string) *flagArg {
	if uses := c.take(name); len(uses) > 0 {
		return uses[len(uses)-1]
	}
	return nil
}

func (c *command) text(name, otherwise string) string {
	if u := c.last(name); u != nil {
		return u.value
	}
	return otherwise
}

func (c *command) on(name string) bool { return c.text(name, "false") == "true" }

func (c *command) count(name string, otherwise, least int64) int64 {
	u := c.last(name)
	if u == nil {
		return otherwise
	}
	n, err := strconv.ParseInt(u.value, 10, 64)
	if err != nil || n < least || n > maxCount {
		c.fail("%s takes a whole number from %d to %d, not %.20q", u.typed, least, int64(maxCount), u.value)
		return max(otherwise, least)
	}
	return n
}

const maxCount = 1e15

// times multiplies counts, saturating above maxCount so that an overflow is refused as too large.
func times(a, b int64) int64 { return int64(math.Min(float64(a)*float64(b), 2*maxCount)) }

func (c *command) set(name, value string) { c.plan.Add(name, value) }

func (c *command) setCount(name string, n int64) { c.set(name, strconv.FormatInt(n, 10)) }

// carry copies flags that mean the same in knee, each given as "theirs" or "theirs>ours".
func (c *command) carry(pairs ...string) {
	for _, pair := range pairs {
		theirs, ours, renamed := strings.Cut(pair, ">")
		if !renamed {
			ours = theirs
		}
		if u := c.last(theirs); u != nil && (u.valued || u.value == "true") {
			c.set(ours, u.value)
		}
	}
}

func (c *command) target(url string) { c.plan.Targets = []plan.TargetSpec{{URL: url}} }

func address(host string, port int64) string {
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.FormatInt(port, 10))
}

// reportUntaken names the flags that were not translated, without their values, which may be secrets.
func (c *command) reportUntaken() {
	var names [flagClasses][]string
	for _, u := range c.uses {
		class := u.class
		if !u.valued && u.value == "false" {
			class = needless
		}
		if name := redact.Cut(redact.Clean(u.typed), 40); !u.taken && !slices.Contains(names[class], name) {
			names[class] = append(names[class], name)
		}
	}
	c.lost = append(c.lost, names[significant]...)
	for _, name := range names[unknown] {
		c.lose("%s (unknown)", name)
	}
	if names[harmless] != nil {
		c.note("no equivalent, so left out: %s", strings.Join(names[harmless], ", "))
	}
	if names[needless] != nil {
		c.note("not needed: %s", strings.Join(names[needless], ", "))
	}
}

package plan

import (
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/units"
)

// MaxRuns is the most runs that a table may take.
const MaxRuns = 1000

// A Table is what --vary and --repeat ask for.
type Table struct {
	// Dimensions hold their values as settings do, with any references to the environment.
	Dimensions []session.Dimension
	Repeats    int

	origins map[string]string // of the dimensions, by name
}

// Settings returns those of one cell. Each has its dimension's origin, so that a preset
// can do no more through a table than without one.
func (t Table) Settings(values []string) (settings []Setting) {
	for i, d := range t.Dimensions {
		refs := strings.Contains(values[i], "${")
		settings = append(settings, Setting{Name: d.Name, Value: values[i], Refs: refs, Literal: !refs, Origin: t.origins[d.Name]})
	}
	return settings
}

func (t *Table) options() []option.Option {
	return []option.Option{
		{Name: "vary", Arg: "NAME=A,B,C", Repeats: true, Set: t.addDimension,
			Help: "make a table, with a run for each value of a flag or parameter: size=1KB,16KB, connections=10..640x2"},
		{Name: "repeat", Arg: "N", Set: option.Count(&t.Repeats, 1, MaxRuns), Help: "make each run this many times, and show the medians"},
	}
}

// Table returns the table that the plan asks for. Repeats is 0 if there is none.
func (p Plan) Table() (Table, error) {
	t := Table{origins: map[string]string{}}
	for _, s := range p.Settings {
		o, ok := option.Find(t.options(), s.Name)
		if s.Name == "repeat" {
			s = s.resolved()
		}
		if !ok {
			continue
		}
		if err := o.Apply(s.template()); err != nil {
			return t, fmt.Errorf("%s: %w", s.where(), err)
		}
		if s.Name == "vary" {
			t.origins[variedName(s.Value)] = s.Origin
		}
	}
	if t.Dimensions == nil && t.Repeats <= 1 {
		return Table{}, nil
	}
	t.Repeats = max(t.Repeats, 1)
	runs := float64(t.Repeats)
	for _, d := range t.Dimensions {
		runs *= float64(len(d.Values))
	}
	if runs > MaxRuns {
		return t, fmt.Errorf("this table has %s runs, and may have %s: give fewer values or repeats", units.Number(runs), units.Count(MaxRuns))
	}
	return t, nil
}

// Pinned removes the dimensions of the presets' table that the command line decides: by
// what was typed, or by a parameter for which isSet is true.
func (p Plan) Pinned(typed Plan, isSet func(parameter string) bool) Plan {
	for _, knob := range valuesOf(typed.Settings).Ramp.Knobs() {
		typed.Add(knob.String(), "1")
	}
	p.Settings = slices.DeleteFunc(slices.Clone(p.Settings), func(s Setting) bool {
		if s.Name != "vary" || s.Origin == "" {
			return false
		}
		name := variedName(s.Value)
		if name == "target" {
			return len(typed.Targets) > 0 && typed.Targets[0].URL != ""
		}
		_, list, _ := strings.Cut(s.Value, "=")
		outlasts := func(value string) bool {
			cell := Setting{Name: name, Value: value, Origin: s.Origin}
			return slices.Contains(Plan{Settings: []Setting{cell}}.Override(typed).Settings, cell)
		}
		return isSet(name) || list != "" && !slices.ContainsFunc(splitValues(list), outlasts)
	})
	return p
}

// WithoutVaried returns the plan less one dimension of its table.
func (p Plan) WithoutVaried(name string) Plan {
	p.Settings = unreplaced(p.Settings, []Setting{{Name: "vary", Value: name}})
	return p
}

// variedName returns the name in NAME=A,B,C as its flag spells it.
func variedName(text string) string {
	name, _, _ := strings.Cut(text, "=")
	name = strings.TrimLeft(strings.TrimSpace(name), "-")
	for _, o := range slices.Concat(new(Built).loadOptions(), new(Built).runOptions()) {
		if name == o.Short && name != "" {
			return o.Name
		}
	}
	return FlagName(name)
}

// FlagName spells the name of a preset's parameter as its flag does.
func FlagName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

var (
	stairs = lazyregexp.New(`^[\d.]+[kKM]?\.\.[\d.]+[kKM]?[x+][\d.]+[kKM]?$`)
	// grouped is the end of a number such as 1,000, which a comma has split.
	grouped = lazyregexp.New(`^0\d\d$`)
)

func (t *Table) addDimension(text string) error {
	_, list, found := strings.Cut(text, "=")
	d := session.Dimension{Name: variedName(text)}
	if !found || d.Name == "" || strings.TrimSpace(list) == "" {
		return errors.New("write NAME=A,B,C, such as connections=10,100,1k")
	}
	if slices.ContainsFunc(t.Dimensions, func(other session.Dimension) bool { return other.Name == d.Name }) {
		return fmt.Errorf("%.40s is varied twice: give all its values in one list", d.Name)
	}
	for i, item := range splitValues(list) {
		values := []string{item}
		switch {
		case item == "":
			return fmt.Errorf("%.40s has an empty value: take out the comma that is too many", d.Name)
		case i > 0 && grouped.MatchString(item) && !strings.HasPrefix(d.Values[0], "0"):
			return errors.New("a comma begins the next value: write a number without one, as 1000 or 1k")
		case stairs.MatchString(item):
			var err error
			if values, err = stairValues(d.Name, item); err != nil {
				return err
			}
		}
		for _, value := range values {
			if slices.Contains(d.Values, value) {
				return fmt.Errorf("%.40s has one value twice: --repeat 2 makes each run twice", d.Name)
			}
			d.Values = append(d.Values, value)
		}
	}
	t.Dimensions = append(t.Dimensions, d)
	return nil
}

// splitValues splits at commas. As in CSV, a value in double quotes may hold them.
func splitValues(list string) []string {
	reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(list, "\n", " ")))
	reader.LazyQuotes, reader.TrimLeadingSpace = true, true
	values, _ := reader.Read() // with lazy quotes, any one line is a record
	for i, value := range values {
		values[i] = strings.TrimSpace(value)
	}
	return values
}

// ChangeValues returns NAME=A,B,C with each value changed.
func ChangeValues(text string, change func(name, value string) string) string {
	before, list, _ := strings.Cut(text, "=")
	name, values := variedName(text), splitValues(list)
	for i, value := range values {
		values[i] = change(name, value)
	}
	if slices.Equal(values, splitValues(list)) {
		return text
	}
	return before + "=" + JoinValues(values)
}

// JoinValues writes the values of a dimension as --vary takes them.
func JoinValues(values []string) string {
	var list strings.Builder
	_ = csv.NewWriter(&list).WriteAll([][]string{values}) // writing to a Builder cannot fail
	return strings.TrimSuffix(list.String(), "\n")
}

// stairValues expands a stepped range such as 10..640x2, with the ramp's parser.
func stairValues(name, text string) (values []string, err error) {
	knob := engine.Connections // for whole numbers
	if name == engine.Rate.String() || strings.Count(text, ".") > 2 {
		knob = engine.Rate
	}
	stages, err := ramp.Parse(knob.String() + "=" + text + "/1s")
	for _, stage := range stages {
		values = append(values, units.Tidy(stage.Moves[0].To))
	}
	return slices.Compact(values), err
}

// variedSecrets finds the secrets in each value of NAME=A,B,C.
func variedSecrets(text string) (spans []redact.Span) {
	before, list, _ := strings.Cut(text, "=")
	name, from := variedName(text), len(before)
	_, isOption := option.Find(Options(), name)
	for _, value := range splitValues(list) {
		at := strings.Index(text[from:], value)
		if at < 0 { // its quotes were doubled
			value = strings.ReplaceAll(value, `"`, `""`)
			at = max(strings.Index(text[from:], value), 0)
		}
		found := Secrets(name, value)
		if !isOption && secretByName(name, value) {
			found = []redact.Span{{To: len(value), Name: name}}
		}
		for _, span := range found {
			spans = append(spans, redact.Span{From: from + at + span.From, To: min(from+at+span.To, len(text)), Name: span.Name})
		}
		from = min(from+at+len(value), len(text))
	}
	return spans
}

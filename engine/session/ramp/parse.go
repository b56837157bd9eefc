package ramp

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
)

const (
	maxStages    = 1000
	longestStage = 30 * 24 * time.Hour
)

// Parse reads stages joined by semicolons. A stage is an optional "NAME:", any
// number of KNOB=VALUES, and "/TIME". VALUES are one to hold, a slope (1k..50k),
// stairs (100..500+100, 1..64x2) or a list (1,2,5); each stair takes TIME.
func Parse(text string) (Ramp, error) {
	var ramp Ramp
	for part := range strings.SplitSeq(text, ";") {
		part = strings.TrimSpace(part)
		stages, err := parseStages(part)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", part, err)
		}
		if ramp = append(ramp, stages...); len(ramp) > maxStages {
			return nil, errTooManyStages
		}
	}
	return ramp, nil
}

var errTooManyStages = fmt.Errorf("a ramp has at most %d stages: take larger stairs, or a slope", maxStages)

// ValidDuration reports whether a stage may last this long.
func ValidDuration(d time.Duration) bool { return glide <= d && d <= longestStage }

func parseStages(text string) ([]Stage, error) {
	var first Stage
	if at := strings.LastIndex(text, ":"); at >= 0 {
		first.Name, text = strings.Join(strings.Fields(text[:at]), " "), text[at+1:]
	}
	at := strings.LastIndex(text, "/")
	if at < 0 {
		return nil, errors.New("end a stage with its time, as in rate=1k..50k/2m")
	}
	var err error
	first.Duration, err = units.ParseDuration(strings.TrimSpace(text[at+1:]))
	if err != nil || !ValidDuration(first.Duration) {
		return nil, errors.New("end a stage with a time from 100ms to 30d, as in rate=1k..50k/2m")
	}
	stages := []Stage{first}
	for field := range strings.FieldsSeq(text[:at]) {
		moves, err := parseMoves(field)
		if err != nil {
			return nil, err
		}
		if stages, err = addMoves(stages, moves); err != nil {
			return nil, err
		}
	}
	return stages, nil
}

// addMoves gives each stage one more move. A single one is held through all stairs.
func addMoves(stages []Stage, moves []KnobChange) ([]Stage, error) {
	if stages[0].sets(moves[0].Knob) {
		return nil, fmt.Errorf("%s is set twice: put a ; between stages", moves[0].Knob)
	}
	if len(stages) > 1 && len(moves) > 1 && len(stages) != len(moves) {
		return nil, errors.New("stairs and lists in one stage need the same number of values")
	}
	joined := make([]Stage, max(len(stages), len(moves)))
	for i := range joined {
		stage := stages[i%len(stages)]
		stage.Moves = append(append([]KnobChange(nil), stage.Moves...), moves[i%len(moves)])
		if stage.glides() && len(joined) > 1 {
			return nil, errors.New("a slope cannot share a stage with stairs or a list: put a ; between them")
		}
		joined[i] = stage
	}
	return joined, nil
}

func parseMoves(text string) ([]KnobChange, error) {
	name, values, ok := strings.Cut(text, "=")
	if !ok {
		return nil, errors.New("write KNOB=VALUES without spaces, as in rate=1k..50k/2m")
	}
	knob, err := engine.ParseKnob(name)
	if err != nil {
		return nil, err
	}
	parts := strings.Split(values, ",")
	from, to, slope := strings.Cut(values, "..")
	var stride string
	if slope {
		if at := strings.IndexAny(to, "+x"); at >= 0 {
			to, stride = to[:at], to[at:]
		}
		parts = []string{from, to}
	}
	numbers := make([]float64, len(parts))
	for i, part := range parts {
		if numbers[i], err = knob.Parse(part); err != nil {
			return nil, err
		}
	}
	switch {
	case stride != "":
		if numbers, err = stairs(knob, numbers[0], numbers[1], stride); err != nil {
			return nil, err
		}
	case slope && numbers[0]+numbers[1] > 0:
		return []KnobChange{{knob, numbers[0], numbers[1]}}, nil
	}
	moves := make([]KnobChange, len(numbers))
	for i, value := range numbers {
		if knob == engine.Rate && value == 0 && len(numbers) > 1 {
			return nil, errors.New("rate 0 means as fast as possible: use a rate above 0")
		}
		moves[i] = KnobChange{knob, value, value}
	}
	return moves, nil
}

// stairs goes up or down by adding ("+100") or multiplying ("x2"), and ends exactly at to.
func stairs(knob engine.Knob, from, to float64, stride string) ([]float64, error) {
	parse, direction := knob.Parse, math.Copysign(1, to-from)
	if stride[0] == 'x' {
		parse = units.ParseNumber
	}
	by, err := parse(stride[1:])
	if err != nil {
		return nil, err
	}
	stair := func(n float64) float64 { return from + by*n*direction }
	if stride[0] == 'x' {
		if by <= 1 || from == 0 || to == 0 {
			return nil, errors.New("stairs that multiply need a factor above 1 and ends above 0, as in 1..64x2")
		}
		stair = func(n float64) float64 { return from * math.Pow(by, n*direction) }
	}
	var values []float64
	for value := from; (to-value)*direction > 1e-9*to; value = stair(float64(len(values))) {
		if values = append(values, engine.DefaultLoad().With(knob, value).Get(knob)); len(values) > maxStages {
			return nil, errTooManyStages
		}
	}
	return append(values, to), nil
}

// String returns the stage as it is typed.
func (s Stage) String() string {
	var words []string
	if s.Name != "" {
		words = append(words, strings.ReplaceAll(s.Name, ";", ",")+":")
	}
	for _, m := range s.Moves {
		word := m.Knob.String() + "=" + units.Exact(m.From)
		if m.To != m.From {
			word += ".." + units.Exact(m.To)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ") + "/" + units.Duration(s.Duration)
}

// String returns the ramp as it is typed, with stairs written out.
func (r Ramp) String() string {
	stages := make([]string, len(r))
	for i, s := range r {
		stages[i] = s.String()
	}
	return strings.Join(stages, "; ")
}

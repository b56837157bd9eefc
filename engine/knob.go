package engine

import (
	"errors"
	"fmt"

	"github.com/knee/knee/engine/units"
)

// A Knob is one of the five figures that shape a load.
type Knob int

// The knobs, in the order in which they are shown.
const (
	Users Knob = iota
	SpawnRate
	Connections
	Pipeline
	Rate
)

var knobs = [...]struct {
	name string
	max  float64
}{
	Users:       {"users", 20e6},
	SpawnRate:   {"spawn-rate", 20e6},
	Connections: {"connections", 20e6},
	Pipeline:    {"pipeline", 100e3},
	Rate:        {"rate", 1e9},
}

// Knobs lists the knobs.
func Knobs() []Knob { return []Knob{Users, SpawnRate, Connections, Pipeline, Rate} }

// String returns the name of the knob's flag.
func (k Knob) String() string { return knobs[k].name }

// ParseKnob reads the name of a knob's flag, or its key on the dashboard.
func ParseKnob(name string) (Knob, error) {
	for _, k := range Knobs() {
		if name == k.String() || name == k.String()[:1] {
			return k, nil
		}
	}
	return 0, fmt.Errorf("%q is not a knob: use users, spawn-rate, connections, pipeline or rate", name)
}

// Parse reads a value for the knob, as people type it.
func (k Knob) Parse(text string) (float64, error) {
	if k == Rate || k == SpawnRate {
		return units.ParseRate(text)
	}
	count, err := units.ParseCount(text)
	if err == nil && k == Pipeline && count == 0 {
		err = errors.New("pipeline must be at least 1")
	}
	return float64(count), err
}

// Max returns the highest value that the knob takes.
func (k Knob) Max() float64 { return knobs[k].max }

package session

import (
	"errors"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
)

// A Setting is a value for one knob, or else for another option that can change during a run.
type Setting struct {
	Option, Text string // Think, Objective or a workload's live option, and its value as typed

	Knob  engine.Knob
	Value float64 // users and connections take engine.Auto
	Share bool    // for users: Value is a share of the connections, 0.1 for 10%
	// StopSpawning, for the spawn rate, stops spawning: users and connections stay as many as they are.
	StopSpawning bool
}

// ParseSetting reads a knob's value as it is typed during a run.
func ParseSetting(knob engine.Knob, text string) (setting Setting, err error) {
	setting.Knob = knob
	switch word := strings.ToLower(text); {
	case word == "auto" && (knob == engine.Users || knob == engine.Connections):
		setting.Value = engine.Auto
	case word == "off" && knob == engine.Rate, word == "max" && knob == engine.SpawnRate:
	case word == "hold" && knob == engine.SpawnRate:
		setting.StopSpawning = true
	case knob == engine.Users && strings.HasSuffix(text, "%"):
		setting.Value, err = units.ParseShare(text)
		setting.Share = setting.Value > 0
	default:
		setting.Value, err = knob.Parse(text)
	}
	return setting, err
}

func (s Setting) validate() error {
	switch {
	case s.Knob < engine.Users || s.Knob > engine.Rate:
		return errors.New("there is no such knob")
	case s.Share && (s.Knob != engine.Users || !(s.Value > 0 && s.Value <= 1)):
		return errors.New("only users can be a share of the connections, above 0% and up to 100%")
	case s.Value == engine.Auto && (s.Knob == engine.Users || s.Knob == engine.Connections):
	case !(s.Value >= 0):
		return errors.New(s.Knob.String() + " must not be negative")
	}
	return nil
}

func (s Setting) apply(load engine.Load) engine.Load {
	if !s.Share {
		return load.With(s.Knob, s.Value)
	}
	load = load.With(engine.Connections, load.Get(engine.Connections))
	load.Users, load.UserShare = engine.Auto, s.Value
	return load
}

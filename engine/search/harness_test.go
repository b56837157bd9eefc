package search_test

import (
	"time"

	"github.com/knee/knee/engine"
)

const ms = time.Millisecond

type knobs = map[engine.Knob]float64

func load(values knobs) engine.Load {
	l := engine.DefaultLoad()
	for knob, value := range values {
		l = l.With(knob, value)
	}
	return l
}

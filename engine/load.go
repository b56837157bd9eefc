package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
)

// Auto is the value of users or connections that makes that knob follow the other.
const Auto = -1

const defaultUsers = 10

// A Load is what is wanted of a run. Start from DefaultLoad.
type Load struct {
	Users int
	// UserShare, while Users is Auto, keeps users at this share of the
	// connections. 0 means all of them.
	UserShare   float64
	SpawnRate   float64 // per second; 0 is as fast as possible
	Connections int
	Pipeline    int // 0 is the protocol's default

	// Rate, in requests per second, replaces Interval and think time while it is not 0.
	Rate               float64
	Poisson            bool
	Interval           time.Duration
	ThinkMin, ThinkMax time.Duration

	// RateAhead announces the next rate, so that the users its journeys need can log in now.
	RateAhead float64

	Changes protocol.Changes // to the workloads' live options

	Paused bool
	// Resting marks a pause while the other target has its turn. Queued requests are still sent.
	Resting bool
	// Ramping marks one of the many small changes of a smooth ramp. These start a new step only every
	// movingStep, and do not drop the backlog.
	Ramping bool
	Purpose Purpose
}

// A Purpose says how the step of a load is measured.
type Purpose int

// The purposes of a load. A search sets the last two.
const (
	Plain      Purpose = iota // its first half second is left out of Step.Settled
	Trial                     // measured from its start
	Transition                // not measured; consecutive ones at one rate are one step
)

// DefaultLoad returns the load of a run in which nothing was set.
func DefaultLoad() Load { return Load{Users: Auto, Connections: Auto} }

// Get returns a knob's wanted value, with following and defaults worked out.
func (l Load) Get(k Knob) float64 {
	users, connections := l.counts()
	return [...]float64{
		Users:       float64(users),
		SpawnRate:   l.SpawnRate,
		Connections: float64(connections),
		Pipeline:    float64(max(l.Pipeline, 1)),
		Rate:        l.Rate,
	}[k]
}

// With returns the load with one knob set. Counts are rounded.
func (l Load) With(k Knob, value float64) Load {
	count := int(math.Round(min(value, 2*knobs[k].max)))
	switch k {
	case Users:
		l.Users, l.UserShare = count, 0
	case SpawnRate:
		l.SpawnRate = value
	case Connections:
		l.Connections = count
	case Pipeline:
		l.Pipeline = count
	case Rate:
		l.Rate = value
	}
	return l
}

func (l Load) counts() (users, connections int) {
	users, connections = l.Users, l.Connections
	if connections == Auto {
		connections = users
	}
	if connections == Auto {
		connections = defaultUsers
	}
	if users == Auto {
		users = int(math.Ceil(float64(connections)*cmp.Or(l.UserShare, 1) - 1e-6))
	}
	return users, connections
}

// WantedRate returns the requests per second that fall due, or 0 in a closed loop.
func (l Load) WantedRate() float64 {
	if l.Rate == 0 && l.Interval > 0 {
		return l.Get(Users) / l.Interval.Seconds()
	}
	return l.Rate
}

// ThinkText writes the think time as it is typed.
func (l Load) ThinkText() string {
	if l.ThinkMax > l.ThinkMin {
		return units.Duration(l.ThinkMin) + ".." + units.Duration(l.ThinkMax)
	}
	return units.Duration(l.ThinkMax)
}

// Pacing says what makes the load's requests fall due.
func (l Load) Pacing() backend.Pacing {
	switch {
	case l.Rate > 0 && l.Poisson:
		return backend.Poisson
	case l.Rate > 0:
		return backend.Even
	case l.Interval > 0:
		return backend.Interval
	}
	return backend.Closed
}

// Validate refuses a load that makes no sense, or that passes maxRate unless that is 0.
func (l Load) Validate(maxRate float64) error {
	for _, k := range Knobs() {
		if value := l.Get(k); !(value >= 0 && value <= knobs[k].max) {
			if k == Users && l.Users == Auto {
				k = Connections
			}
			return fmt.Errorf("%s must be between 0 and %s", k, units.Number(knobs[k].max))
		}
	}
	users, connections := l.counts()
	switch {
	case l.Pipeline < 0:
		return errors.New("pipeline must be at least 1")
	case users > 0 && connections == 0:
		return errors.New("users need a connection: set connections to at least 1, or users to 0")
	case float64(users)*l.Get(Pipeline) > knobs[Users].max:
		return fmt.Errorf("users x pipeline must be at most %s: lower one of them", units.Number(knobs[Users].max))
	case l.Interval < 0, l.ThinkMin < 0, l.ThinkMax < l.ThinkMin:
		return errors.New("an interval or think time must not be negative, and a range must run from low to high")
	case maxRate > 0 && l.WantedRate() > maxRate:
		return fmt.Errorf("%s is above --max-rate %s: lower it, or raise --max-rate", units.Rate(l.WantedRate()), units.Rate(maxRate))
	case l.WantedRate() > knobs[Rate].max:
		return fmt.Errorf("users / interval must be at most %s a second: lengthen the interval", units.Number(knobs[Rate].max))
	}
	return nil
}

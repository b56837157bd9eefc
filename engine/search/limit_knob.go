package search

import (
	"fmt"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// queued reports whether many requests had to wait for room in a window.
func (w window) queued() bool { return w.gained.Waited*10 > w.gained.Requests.Due }

// knob blames the knob that kept requests waiting, unless the target would have
// done no more with more of them in flight.
func (w window) knob() Limit {
	load, actual := w.after.Load, w.now.Actual
	growing := actual.Growing && actual.Users < actual.MaxUsers
	switch {
	case actual.Dialing > 0 && w.now.Connections.Failed > w.then.Connections.Failed:
		return Limit{}
	case load.SpawnRate > 0 && w.gained.Requests.Errors() == 0 && actual.Users > w.then.Actual.Users && float64(actual.Users) < load.Get(engine.Users):
		return knobLimit(engine.SpawnRate, fmt.Sprintf("%s of %s users have started", units.Count(actual.Users), units.Number(load.Get(engine.Users))))
	case load.Get(engine.Users) == 0:
		return knobLimit(engine.Users, "there are none to send requests")
	case w.now.Journeys != nil && w.paced.Waited > 0:
		return w.tooFewUsers()
	case w.gained.Waited == 0, actual.MaxInFlight == 0, w.gained.Replies == 0,
		growing && load.SpawnRate == 0,
		actual.Dialing > actual.Usable(), w.now.Connections.Failed > w.then.Connections.Failed,
		stats.Rate(w.gained.Replies, w.span)*w.gained.Service.Mean().Seconds()*2 < float64(actual.MaxInFlight/max(actual.Primaries, 1)), // mostly idle
		w.gained.Requests.Failed+w.gained.Requests.TimedOut > w.gained.Replies/20,
		w.targetQueues():
		return Limit{}
	}
	why := fmt.Sprintf("%s in flight at %s each allows %s", units.Count(actual.MaxInFlight),
		units.Latency(w.gained.Service.Mean()), units.Rate(float64(actual.MaxInFlight)/w.gained.Service.Mean().Seconds()))
	switch {
	case growing:
		return knobLimit(engine.SpawnRate, why+", and more are added only so fast; raise it, or set users")
	case actual.Growing:
		return Limit{KnobLimit, engine.Users, "Limited by --max-users: " + why + "; raise it, or the pipeline."}
	case load.Connections == engine.Auto || load.Get(engine.Users) < load.Get(engine.Connections):
		return knobLimit(engine.Users, why+"; raise users, or the pipeline")
	}
	return knobLimit(engine.Connections, why+"; raise connections, or the pipeline")
}

// tooFewUsers is knob for journeys that waited for a user.
func (w window) tooFewUsers() Limit {
	actual := w.now.Actual
	why := "all " + units.Count(actual.Users) + " are in a journey, and the next ones wait"
	switch {
	case w.targetQueues(), w.gained.Requests.TimedOut > w.gained.Replies/20, actual.Doing.LoggedOut*10 > actual.Users:
		return Limit{}
	case w.queued() && actual.Doing.Waiting > 2*actual.InFlight:
		return knobLimit(engine.Connections, "users wait for one; raise connections, or the pipeline")
	case !actual.Growing:
		return knobLimit(engine.Users, why+"; raise users, or leave them unset")
	case actual.Users >= actual.MaxUsers:
		return Limit{KnobLimit, engine.Users, "Limited by --max-users: " + why + "; raise it."}
	case w.after.Load.SpawnRate > 0:
		return knobLimit(engine.SpawnRate, why+", and more are added only so fast; raise it, or set users")
	}
	return Limit{}
}

func knobLimit(k engine.Knob, why string) Limit {
	return Limit{KnobLimit, k, "Limited by " + k.String() + ": " + why + "."}
}

// targetQueues reports whether requests spend their service time waiting inside the
// target. It takes evidence: a service time that merely rose with the load may
// come with more throughput still.
func (w window) targetQueues() bool {
	service, lighter := w.gained.Service, false
	for _, step := range w.now.Steps {
		figures, rate, ok := step.Point()
		own := step.Start < w.now.Measured && step.Start+step.Duration > w.then.Measured
		if !ok || own || figures.Service.Count() < 5 {
			continue
		}
		lighter = lighter || figures.Waited*10 <= figures.Requests.Due
		earlier := figures.Service.Mean()
		if service.Mean() > 2*earlier && rate > 0.85*w.rate() || service.Mean() > 8*earlier+time.Millisecond {
			return true
		}
	}
	// With no lighter step to go by, the run's first requests found the queue empty.
	quick := service.Percentile(10)
	return !lighter && quick > 4*w.now.Total.Service.Min()+time.Millisecond && 2*quick > service.Percentile(50)
}

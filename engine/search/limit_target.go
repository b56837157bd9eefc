package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// frozen reports whether the target has been silent for far longer than it usually takes.
func (w window) frozen() bool {
	usual := w.now.Total.Service
	return w.gained.Replies+w.gained.Requests.Failed == 0 && w.then.Actual.InFlight > 0 && w.now.Actual.InFlight > 0 &&
		usual.Count() > 0 && w.span > 10*usual.Percentile(99)
}

// plateau names the peak if a closed loop gets little more than it did with fewer users.
// It always reaches its wanted load, so only earlier steps can show that.
func (w window) plateau() Limit {
	const moreUsers, littleGain = 1.19, 0.25
	now := w.now.LastStep()
	_, rate, settled := now.Point()
	past, peak, peakRate := false, now, rate
	most := rate + float64(now.Settled.Requests.Open())/now.Span().Seconds() // slow replies are still on their way
	for _, then := range w.now.Steps {
		alike := then.Load
		alike.Users, alike.Connections = now.Load.Users, now.Load.Connections
		_, earlier, _ := then.Point()
		if !settled || alike != now.Load || then.Moving || then.Duration < time.Second || earlier == 0 || then.Users == 0 {
			continue
		}
		users := float64(now.Users) / float64(then.Users)
		flat := users >= moreUsers && most/earlier-1 < littleGain*(users-1)
		if (flat || users > 1 && earlier > rate) && (peak.ID == now.ID || earlier > peakRate) {
			peak, peakRate = then, earlier
		}
		past = past || flat
	}
	if !past {
		return Limit{}
	}
	earlier := "%s already got %s."
	if peakRate > rate {
		earlier = "the peak was %[4]s with %[3]s."
	}
	return Limit{Kind: TargetLimit, Text: fmt.Sprintf("Past the knee: %s users get %s, and "+earlier,
		units.Count(now.Users), units.Rate(rate), units.Count(peak.Users), units.Rate(peakRate))}
}

// errorsGrew reports whether requests fail that did not under a lighter load. Without
// such a step to go by, errors say nothing about the target's limit.
func (w window) errorsGrew() bool {
	requests := w.paced.Requests
	if requests.ErrorShare() < 0.01 || requests.Errors() < 10 {
		return false
	}
	return slices.ContainsFunc(w.now.Steps, func(step engine.Step) bool {
		then, _, ok := step.Point()
		lighter := float64(then.Requests.Due)/step.Span().Seconds() < 0.95*float64(requests.Due)/w.span.Seconds()
		expected := requests.ErrorShare() * float64(then.Requests.OK+then.Requests.Errors())
		return ok && lighter && expected >= 10 && float64(then.Requests.Errors()) < expected/3
	})
}

func (w window) target() Limit {
	var why string
	causes := slices.DeleteFunc(w.causes(), func(c engine.Cause) bool { return c.Text == protocol.CauseUnsent || c.Text == protocol.CauseNoUser })
	switch silent := w.silentEndpoint(); {
	case silent != "" && len(causes) > 0:
		why = silent + " is not answering (commonest error: " + causes[0].Text + ")"
	case silent != "":
		why = silent + " is not answering"
	case len(causes) > 0 && w.now.Connections.Failed > w.then.Connections.Failed && w.now.Actual.Dialing > 0:
		why = "connections are down (commonest error: " + causes[0].Text + ")"
	case len(causes) > 0 && w.gained.Requests.ErrorShare() >= 0.01 && (w.errorsGrew() || w.gained.Requests.TimedOut > 0):
		why = units.Percent(w.gained.Requests.ErrorShare()) + " of requests fail (" + causes[0].Text + ")"
	case w.gained.Replies+w.gained.Requests.Failed == 0 && w.streamsFlow():
		return Limit{}
	case w.gained.Replies+w.gained.Requests.Failed == 0:
		why = "it is not answering"
	case w.now.Total.Replies == 0:
		return Limit{} // what has never worked has met no limit
	case w.gained.Replies == 0 && len(causes) > 0:
		why = "all requests fail (" + causes[0].Text + ")"
	case w.now.Journeys != nil:
		why = "journeys finish at " + units.Rate(w.rate()) + ", and a request takes " + units.Latency(w.gained.Service.Percentile(50))
	default:
		why = "it answers " + units.Rate(w.rate()) + ", taking " + units.Latency(w.gained.Service.Percentile(50)) + " each"
	}
	return targetLimit(why)
}

// silentEndpoint names one that gave no reply while the others did, though by its
// share so far it owed several.
func (w window) silentEndpoint() string {
	const several = 10
	answered := func(s stats.Stats) float64 { return float64(s.Requests.OK + s.Requests.Failed) }
	for _, then := range w.then.Endpoints {
		stopped := func(now engine.Row) bool {
			return now.Name == then.Name && !now.Retired && answered(now.Stats) == answered(then.Stats)
		}
		if answered(then.Stats)*answered(w.gained) > several*answered(w.then.Total) && slices.ContainsFunc(w.now.Endpoints, stopped) {
			return then.Name
		}
	}
	return ""
}

func targetLimit(why string) Limit {
	return Limit{Kind: TargetLimit, Text: "Limited by the target: " + why + "."}
}

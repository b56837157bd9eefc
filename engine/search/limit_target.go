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
func (w stretch) frozen() bool {
	usual := w.now.Total.Service
	return w.gained.Replies+w.gained.Requests.Failed == 0 && w.then.Actual.InFlight > 0 && w.now.Actual.InFlight > 0 &&
		usual.Count() > 0 && w.span > 10*usual.Percentile(99)
}

// plateau says so if a closed loop gets little more than it did with fewer users.
// It always reaches its wanted load, so only an earlier step can show that.
func (w stretch) plateau() Limit {
	const moreUsers, littleGain = 1.19, 0.25
	now := currentStep(w.now)
	_, rate, settled := now.Point()
	for _, then := range slices.Backward(w.now.Steps) {
		alike := then.Load
		alike.Users, alike.Connections = now.Load.Users, now.Load.Connections
		_, earlierRate, _ := then.Point()
		if !settled || alike != now.Load || then.Moving || then.Duration < time.Second || earlierRate == 0 || then.Users == 0 {
			continue
		}
		users := float64(now.Users) / float64(then.Users)
		if users >= moreUsers && rate/earlierRate-1 < littleGain*(users-1) {
			return Limit{Kind: TargetLimit, Text: fmt.Sprintf("Past the knee: %s users get %s, and %s already got %s.",
				units.Count(now.Users), units.Rate(rate), units.Count(then.Users), units.Rate(earlierRate))}
		}
	}
	return Limit{}
}

func (w stretch) target() Limit {
	var why string
	causes := slices.DeleteFunc(w.causes(), func(c engine.Cause) bool { return c.Text == protocol.CauseUnsent })
	switch silent := w.silentEndpoint(); {
	case silent != "" && len(causes) > 0:
		why = silent + " is not answering (commonest error: " + causes[0].Text + ")"
	case silent != "":
		why = silent + " is not answering"
	case len(causes) > 0 && w.now.Connections.Failed > w.then.Connections.Failed && w.now.Actual.Dialing > 0:
		why = units.Count(w.now.Actual.Dialing) + " connections are down (commonest error: " + causes[0].Text + ")"
	case len(causes) > 0 && w.gained.Requests.ErrorShare() >= 0.01:
		why = units.Percent(w.gained.Requests.ErrorShare()) + " of requests fail (" + causes[0].Text + ")"
	case w.gained.Replies == 0:
		why = "it is not answering"
	default:
		why = "it answers " + units.Rate(w.rate()) + ", taking " + units.Latency(w.gained.Service.Percentile(50)) + " each"
	}
	return targetLimit(why)
}

// silentEndpoint names one that gave no reply while the others did, though by its
// share so far it owed several.
func (w stretch) silentEndpoint() string {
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

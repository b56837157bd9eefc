package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A JourneyRow holds the figures of one journey, which its Stats.Requests count. Its
// latency is the sum of its requests'.
type JourneyRow struct {
	protocol.Journey
	Stats stats.Stats
}

// JourneyRows returns the journeys as plain rows.
func (t TargetSnapshot) JourneyRows() (rows []Row) {
	for _, j := range t.Journeys {
		rows = append(rows, Row{Name: j.Name, Stats: j.Stats})
	}
	return rows
}

// Paced returns Total with the counts of journeys, if there are any, in place of those of requests:
// journeys are what a rate schedules. The latencies are still those of Total.
func (t TargetSnapshot) Paced() stats.Stats {
	if t.Journeys == nil {
		return t.Total
	}
	paced := t.Total.WithoutCounts()
	for _, j := range t.Journeys {
		paced.Add(j.Stats.Counts())
	}
	return paced
}

// PacedThroughput is Throughput in what Paced counts.
func (t TargetSnapshot) PacedThroughput() float64 {
	if t.Journeys == nil {
		return t.Throughput()
	}
	return throughputOf(t.Paced(), t.JourneyRows(), t.Measured, t.LastStep())
}

// EvenlyPaced reports whether the load falls due evenly over the step, as a schedule's does.
// So do journeys with pauses, since their users start spread over the length of one.
func (s Step) EvenlyPaced() bool { return s.Load.Pacing().Scheduled() || s.Thinking > 0 }

func longestThinking(journeys []protocol.Journey) (longest time.Duration) {
	for _, j := range journeys {
		if j.Share > 0 {
			longest = max(longest, j.LongestThinking)
		}
	}
	return longest
}

func (a *targetTotals) journeyRows(figures rows) (list []JourneyRow) {
	for i, about := range a.about.Journeys {
		row := JourneyRow{Journey: about}
		if row.Name = redact.Clean(row.Name); figures[uint16(i)] != nil {
			row.Stats = figures[uint16(i)].Clone()
		}
		list = append(list, row)
	}
	return list
}

// lockedOut returns the cause if logins have been tried and none has ever succeeded.
func (a *targetTotals) lockedOut() (cause string, ok bool) {
	const proof = 10 // failures after which the rest need not be waited for
	tried := a.logins.Requests
	if tried.OK > 0 || len(a.loginErrors.Errors) == 0 || a.state.Doing.LoggingIn > 0 && tried.Failed < proof {
		return "", false
	}
	return a.about.URL + ": " + causes(a.loginErrors)[0].Text + "; knee try shows each request and reply", true
}

// usersFor estimates, by Little's law, how many users a rate of journeys needs. They log in before the
// load starts, so that no journey waits for a login.
func usersFor(about protocol.Description, rate float64) int {
	const (
		guessedLatency = 100 * time.Millisecond
		mostGuessed    = 200
	)
	thinking, waiting := rate*protocol.MeanThinking(about.Journeys).Seconds(), 0.0
	if about.Login != nil {
		for _, j := range about.Journeys {
			waiting += rate * j.Share * float64(j.End-j.First) * guessedLatency.Seconds()
		}
	}
	return int(min(math.Ceil(thinking*1.25+2*math.Sqrt(thinking)+min(waiting, mostGuessed)), backend.DefaultMaxUsers))
}

// adviseOnJourneys returns the remarks that any protocol's journeys call for.
func adviseOnJourneys(t TargetSnapshot) (remarks []string) {
	if failed := t.Logins.Requests.Failed; failed > 0 && t.Journeys != nil {
		remarks = append(remarks, fmt.Sprintf("%s of %s logins failed. A user makes no journey until it has logged in, so fewer took part than were asked for.",
			units.Count(failed), units.Count(failed+t.Logins.Requests.OK)))
	}
	if t.Journeys == nil {
		return remarks
	}
	paced := t.Paced()
	if all := paced.Requests; all.Cancelled*20 > all.Due {
		remarks = append(remarks, fmt.Sprintf("%s of the journeys were cut short, by the end of the run or by turning users down, and do not count toward the throughput.",
			units.Percent(float64(all.Cancelled)/float64(all.Due))))
	}
	if load := t.LastStep().Load; t.HasLogin && t.Actual.Growing && paced.Waited*100 > paced.Requests.Due && load.Purpose == Plain && len(t.Steps) == 1 {
		remarks = append(remarks, fmt.Sprintf("%s journeys waited for a new user to log in, which is in their latency. With --users or --warmup, users log in first.",
			units.Count(paced.Waited)))
	}
	return remarks
}

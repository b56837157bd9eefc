package engine

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/internal/dial"
	"github.com/knee/knee/internal/stats"
	"github.com/knee/knee/internal/units"
	"github.com/knee/knee/internal/wire"
)

// A LimitKind says what holds a load back.
type LimitKind string

// The kinds of limit. Only a search meets the ceiling.
const (
	NoLimit      LimitKind = ""
	TargetLimit  LimitKind = "target"
	KnobLimit    LimitKind = "knob"
	MachineLimit LimitKind = "machine"
	CeilingLimit LimitKind = "ceiling"
)

// A Limit names what keeps a run from its wanted load.
type Limit struct {
	Kind LimitKind
	Knob Knob   // of a KnobLimit
	Text string // one sentence, with what to do about it
}

const (
	reachedShare = 0.97 // of a wanted rate, that counts as reaching it
	outOfCPU     = 0.9  // the share of its time that a saturated core works
	moreMachines = "use more cores or machines (--ssh)"
)

// Diagnose names what held one target back from the wanted load between two
// snapshots. They should lie a second or more apart, with no knob set in between.
func Diagnose(before, after Snapshot, target int) Limit {
	w := between(before, after, target)
	if w.span <= 0 || after.Load.Paused {
		return Limit{}
	}
	if limit := w.outOfSockets(); limit.Kind != NoLimit {
		return limit
	}
	closed := after.Load.WantedRate() == 0
	dialsFail := w.now.Actual.Dialing > 0 && w.now.Connections.Failed > w.then.Connections.Failed
	switch {
	case dialsFail && w.now.Actual.Dialing > w.now.Actual.Connections, closed && w.frozen():
		return w.target()
	case closed && w.outOfCPU().Kind != NoLimit:
		return w.outOfCPU()
	case closed && w.queued():
		return cmp.Or(w.knob(), w.target())
	case !closed && w.short():
		return cmp.Or(w.silentAgent(), w.outOfCPU(), w.late(), w.knob(), w.starved(), w.target())
	case dialsFail:
		return w.target()
	case closed:
		return w.plateau()
	}
	return Limit{}
}

// A stretch is what happened to one target between two snapshots.
type stretch struct {
	before, after Snapshot
	index         int // of the target
	then, now     Target
	span          time.Duration
	gained        stats.Stats
}

func between(before, after Snapshot, target int) stretch {
	w := stretch{before: before, after: after, index: target, now: after.Targets[target]}
	if target < len(before.Targets) {
		w.then = before.Targets[target]
	}
	w.span = w.now.Measured - w.then.Measured
	w.gained = w.now.Total.Since(w.then.Total)
	return w
}

func (w stretch) rate() float64 { return float64(w.gained.Replies) / w.span.Seconds() }

// wanted is the lower of the wanted rates at the two ends, which a smooth ramp sets apart.
func (w stretch) wanted() float64 {
	if w.now.ListenOnly {
		return 0
	}
	if w.after.Load.Gliding {
		return min(w.before.Load.WantedRate(), w.after.Load.WantedRate())
	}
	return w.after.Load.WantedRate()
}

// short reports whether the wanted rate was missed. No reply can come in a step's
// first moments, however able the target.
func (w stretch) short() bool {
	span := w.span
	if n := len(w.now.Steps); n > 0 && !w.after.Load.Gliding {
		span -= max(w.now.Steps[n-1].Start+w.gained.Service.Min()-w.then.Measured, 0)
	}
	return fallsShort(w.gained.Replies, w.wanted()*span.Seconds(), w.after.Load.Poisson)
}

// fallsShort allows for the requests that chance puts on either side of a stretch's ends.
func fallsShort(got int64, expected float64, random bool) bool {
	slack := 1 + math.Sqrt(max(expected, 0))/2
	if random {
		slack *= 6
	}
	return float64(got) < reachedShare*expected-slack
}

func (w stretch) outOfSockets() Limit {
	for _, cause := range w.causes() {
		switch {
		case strings.Contains(cause.Text, wire.CauseOutOfFiles):
			return machineLimit("it is out of file descriptors; raise ulimit -n, or use --local-agents")
		case strings.Contains(cause.Text, wire.CauseOutOfPorts):
			return machineLimit("it is out of local ports; widen ip_local_port_range, or give the target more ports")
		}
	}
	return Limit{}
}

func (w stretch) outOfCPU() Limit {
	span := w.after.Age - w.before.Age
	if len(w.after.Agents) == 0 {
		return saturated("knee", moreMachines, w.before.Generator, w.after.Generator, span)
	}
	for i, agent := range w.after.Agents[:min(len(w.after.Agents), len(w.before.Agents))] {
		if limit := saturated("agent "+agent.Name, "add agents", w.before.Agents[i].Generator, agent.Generator, span); limit.Kind != NoLimit {
			return limit
		}
	}
	return Limit{}
}

func saturated(who, remedy string, before, after stats.Generator, span time.Duration) Limit {
	switch cores, busiest := after.Since(before, span); {
	case busiest >= outOfCPU && cores > 0 && cores < busiest/2:
		return machineLimit(fmt.Sprintf("other programs leave %s only %.0f%% of a core; stop them, or %s", who, 100*cores, remedy))
	case busiest >= outOfCPU, after.Cores > 0 && cores >= outOfCPU*float64(after.Cores):
		return machineLimit(who + " is out of CPU; " + remedy)
	}
	return Limit{}
}

// silentAgent blames an agent whose share has not yet been dealt to the others.
func (w stretch) silentAgent() Limit {
	for i, agent := range w.after.Agents {
		if agent.Silence > time.Second && i < len(w.before.Agents) && !w.before.Agents[i].Lost {
			return machineLimit("agent " + agent.Name + " is not heard from, so its share is missing")
		}
	}
	return Limit{}
}

// late blames this machine when its timers account for much of the latency.
func (w stretch) late() Limit {
	lateness := w.lateness(90)
	if latency := w.gained.Latency.Percentile(90); lateness < 5*time.Millisecond || lateness < latency/3 {
		return Limit{}
	}
	return lateLimit(lateness)
}

// starved blames this machine when it keeps knee waiting for a core and the target
// runs on it too. The target then waits as well, by more than knee can see.
func (w stretch) starved() Limit {
	lateness := w.lateness(95)
	if lateness < 5*time.Millisecond || !onThisMachine(w.now.URL) {
		return Limit{}
	}
	return machineLimit("the target shares it, and it is so busy that knee waits " + units.Latency(lateness) +
		" for a core; stop other work here, or move one of the two")
}

func onThisMachine(target string) bool {
	u, err := dial.ParseURL(target)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func (w stretch) lateness(percent float64) time.Duration {
	return w.now.Lateness.Since(w.then.Lateness).Percentile(percent)
}

func lateLimit(lateness time.Duration) Limit {
	return machineLimit("knee got to its requests " + units.Latency(lateness) + " late; stop other work here, or " + moreMachines)
}

func machineLimit(why string) Limit {
	return Limit{Kind: MachineLimit, Text: "Limited by this machine: " + why + "."}
}

// frozen reports whether the target has been silent for far longer than it usually takes.
func (w stretch) frozen() bool {
	usual := w.now.Total.Service
	return w.gained.Replies+w.gained.Requests.Failed == 0 && w.then.Actual.InFlight > 0 && w.now.Actual.InFlight > 0 &&
		usual.Count() > 0 && w.span > 10*usual.Percentile(99)
}

// queued reports whether many requests had to wait for room in a window.
func (w stretch) queued() bool { return w.gained.Waited*10 > w.gained.Requests.Due }

// knob blames the knob that kept requests waiting, unless the target would have
// done no more with more of them in flight.
func (w stretch) knob() Limit {
	load, actual := w.after.Load, w.now.Actual
	growing := actual.Growing && actual.Users < actual.MaxUsers
	switch {
	case load.SpawnRate > 0 && actual.Users > w.then.Actual.Users && float64(actual.Users) < load.Get(Users):
		return knobLimit(SpawnRate, fmt.Sprintf("%s of %s users have started", units.Count(actual.Users), units.Number(load.Get(Users))))
	case load.Get(Users) == 0:
		return knobLimit(Users, "there are none to send requests")
	case w.gained.Waited == 0, actual.Window == 0, w.gained.Replies == 0,
		growing && load.SpawnRate == 0,
		actual.Dialing > actual.Connections, w.now.Connections.Failed > w.then.Connections.Failed,
		w.rate()*w.gained.Service.Mean().Seconds()*2 < float64(actual.Window/max(actual.Primaries, 1)), // mostly idle
		w.gained.Requests.Failed+w.gained.Requests.TimedOut > w.gained.Replies/20,
		w.targetQueues():
		return Limit{}
	}
	why := fmt.Sprintf("%s in flight at %s each allows %s", units.Count(actual.Window),
		units.Latency(w.gained.Service.Mean()), units.Rate(float64(actual.Window)/w.gained.Service.Mean().Seconds()))
	switch {
	case growing:
		return knobLimit(SpawnRate, why+", and more are added only so fast; raise it, or set users")
	case actual.Growing:
		return Limit{KnobLimit, Users, "Limited by --max-users: " + why + "; raise it, or the pipeline."}
	case load.Connections == Follow || load.Get(Users) < load.Get(Connections):
		return knobLimit(Users, why+"; raise users, or the pipeline")
	}
	return knobLimit(Connections, why+"; raise connections, or the pipeline")
}

func knobLimit(k Knob, why string) Limit {
	return Limit{KnobLimit, k, "Limited by " + k.String() + ": " + why + "."}
}

// targetQueues reports whether requests spend their service time waiting inside the
// target. It takes evidence: a service time that merely rose with the load may
// come with more throughput still.
func (w stretch) targetQueues() bool {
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
	causes := slices.DeleteFunc(w.causes(), func(c Cause) bool { return c.Text == wire.CauseUnsent })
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
		stopped := func(now Row) bool {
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

// causes returns the errors of the stretch, most frequent first.
func (w stretch) causes() []Cause {
	var causes []Cause
	for _, cause := range w.now.Errors {
		if at := slices.IndexFunc(w.then.Errors, func(c Cause) bool { return c.Text == cause.Text }); at >= 0 {
			cause.Count -= w.then.Errors[at].Count
		}
		if cause.Count > 0 {
			causes = append(causes, cause)
		}
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.Count, a.Count) })
	return causes
}

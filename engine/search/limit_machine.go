package search

import (
	"fmt"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

const (
	outOfCPU     = 0.9 // the share of its time that a saturated core works
	moreMachines = "use more cores or machines (--ssh)"
)

func (w window) outOfSockets() Limit {
	for _, cause := range w.causes() {
		switch {
		case strings.Contains(cause.Text, protocol.CauseOutOfFiles):
			return machineLimit("it is out of file descriptors; raise ulimit -n, or use --local-agents")
		case strings.Contains(cause.Text, protocol.CauseOutOfPorts):
			return machineLimit("it is out of local ports; widen ip_local_port_range, or give the target more ports")
		}
	}
	return Limit{}
}

func (w window) ownLimit() Limit {
	for _, cause := range w.causes() {
		if at := strings.Index(cause.Text, protocol.CauseOwnLimit); at >= 0 {
			return machineLimit("it met " + cause.Text[at:])
		}
	}
	return Limit{}
}

func (w window) outOfCPU() Limit {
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

// silentAgent blames an agent whose share has not yet been assigned to the others.
func (w window) silentAgent() Limit {
	for i, agent := range w.after.Agents {
		if agent.Silence > time.Second && i < len(w.before.Agents) && !w.before.Agents[i].Lost {
			return machineLimit("agent " + agent.Name + " is not heard from, so its share is missing")
		}
	}
	return Limit{}
}

// late blames this machine when its timers account for much of the latency.
func (w window) late() Limit {
	lateness := w.lateness(90)
	if latency := w.gained.Latency.Percentile(90); lateness < 5*time.Millisecond || lateness < latency/3 {
		return Limit{}
	}
	return lateLimit(lateness)
}

// sharesBusyMachine blames this machine when it keeps knee waiting for a core and the target
// runs on it too, and so presumably waits as well. It ignores a wait of under a tenth of the quickest reply.
func (w window) sharesBusyMachine() Limit {
	lateness := w.lateness(95)
	if lateness < max(5*time.Millisecond, w.now.Total.Service.Min()/10) || !w.now.Local {
		return Limit{}
	}
	return machineLimit("the target shares it, and it is so busy that knee waits " + units.Latency(lateness) +
		" for a core, so the target may be slowed too; stop other work here, or move one of the two")
}

func lateLimit(lateness time.Duration) Limit {
	return machineLimit("knee got to its requests " + units.Latency(lateness) + " late; stop other work here, or " + moreMachines)
}

func machineLimit(why string) Limit {
	return Limit{Kind: MachineLimit, Text: "Limited by this machine: " + why + "."}
}

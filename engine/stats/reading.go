package stats

import (
	"math"
	"time"

	"github.com/knee/knee/engine/units"
)

// A Unit says how a counter or a reading is shown.
type Unit string

// The units of counters and readings.
const (
	Count          Unit = "count"
	Bytes          Unit = "bytes"
	PerSecond      Unit = "per_second"
	BytesPerSecond Unit = "bytes_per_second"
	Cores          Unit = "cores" // CPU seconds per second
	Share          Unit = "share" // from 0 to 1
	Seconds        Unit = "seconds"
)

// Format writes a value in the unit.
func (u Unit) Format(value float64) string {
	switch u {
	case Bytes:
		return units.Bytes(value)
	case PerSecond:
		return units.Rate(value)
	case BytesPerSecond:
		return units.Bytes(value) + "/s"
	case Cores:
		return units.Number(math.Round(1000*value)/1000) + " cores"
	case Share:
		return units.Percent(math.Round(100*value) / 100)
	case Seconds:
		return units.Latency(time.Duration(min(value, 1e9) * float64(time.Second)))
	}
	return units.Number(value)
}

// The names of the counters that screens and reports give a place of their own. Inbound is toward the target.
const (
	Hits          = "hits"
	Misses        = "misses"
	Inbound       = "inbound"
	Outbound      = "outbound"
	InboundBytes  = "inbound_bytes"
	OutboundBytes = "outbound_bytes"
)

// The names of the timers that objectives, screens and reports know. Silence is an open stream's time since its last event.
const (
	FirstEvent = "first-event"
	Gap        = "gap"
	Silence    = "silence"
)

// A Reading is the latest value of something sampled on the target's side.
type Reading struct {
	Source string // such as "redis" or "pid:123"
	Name   string // such as "cpu" or "threads"
	Unit   Unit
	Value  float64
	Limit  float64 // what Value cannot pass; 0 if that is not known
	Gap    bool    // the source did not answer, so Value means nothing
	Role   Role
	// The value describes the Span that ended At.
	At   time.Time
	Span time.Duration
}

// A Role says what a reading is for.
type Role uint8

// The roles of readings.
const (
	Shown  Role = iota
	Hidden      // only evidence for a bottleneck
	Series      // one of a server's own metrics, known only by how it behaves
)

// The names of the readings whose meaning the search for a bottleneck relies on.
const (
	CPU           = "cpu"
	BusiestThread = "busiest thread"
	ThreadDemand  = "thread demand" // the most that one thread ran or waited for a core
	CoreWait      = "wait for a core"
	ChildrenCPU   = "children's cpu" // of those that have ended, whose threads went unseen
	Throttled     = "throttled"      // the share of a CPU quota's periods in which it ran out
	LoopLag       = "event loop lag"
	Memory        = "memory"
	MajorFaults   = "major faults"
	OpenFiles     = "open files" // of the process that is closest to its limit
	ListenQueue   = "listen queue"
	Clients       = "clients"

	HostCPU         = "host cpu"
	Steal           = "steal"
	HostMemory      = "host memory"
	Network         = "network" // the busier direction of the fullest link
	DiskBusy        = "disk busy"
	ListenOverflows = "listen overflows"

	RoundTrip   = "round trip"       // this and the rest are of knee's own connections
	LeastTrip   = "least round trip" // TCP's minimum RTT, of the newer connections
	Retransmits = "retransmitted"
	OutOfOrder  = "out of order"
)

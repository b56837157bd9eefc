package stats

// A Unit says how a counter or a reading is shown.
type Unit string

// The units of counters and readings.
const (
	Count     Unit = "count"
	Bytes     Unit = "bytes"
	PerSecond Unit = "per_second"
	Cores     Unit = "cores" // CPU seconds per second
)

// A Reading is the latest value of something sampled on the target's side.
type Reading struct {
	Source string // such as "redis" or "pid:123"
	Name   string // such as "cpu" or "threads"
	Unit   Unit
	Value  float64
	Gap    bool // the source did not answer, so Value means nothing
}

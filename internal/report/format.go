// Package report turns a run into its report, and a report into a summary, files
// and comparisons. Whatever it shows comes from the report alone, so a saved run
// reads as it did when it ended.
package report

import (
	"time"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

// Format is the version of the JSON document, which docs/reports.md describes. Fields
// may be added to it; it rises only when one is removed or changes its meaning.
const Format = 1

// A Report is all that is kept of a run.
type Report struct {
	Format      int       `json:"format"`
	Version     string    `json:"version"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
	Interrupted bool      `json:"interrupted"`
	Partial     bool      `json:"partial,omitempty"` // written before the run had ended
	Failure     string    `json:"failure,omitempty"`

	Settings   Settings               `json:"settings"`
	Objective  *Objective             `json:"objective,omitempty"`
	Sweep      bool                   `json:"sweep,omitempty"`
	Search     *Search                `json:"search,omitempty"`
	Difference *Difference            `json:"difference,omitempty"`
	Published  []plan.PublishedResult `json:"published,omitempty"` // a study's, for the same size of run
	Targets    []TargetReport         `json:"targets"`
	Generator  Generator              `json:"generator"`
	Agents     []Agent                `json:"agents,omitempty"`
	Machine    Machine                `json:"machine"`

	// A table, which --vary or --repeat makes, has these in place of targets of its own.
	Varied  []session.Dimension `json:"varied,omitempty"`
	Repeats int                 `json:"repeats,omitempty"`
	Cells   []Cell              `json:"cells,omitempty"`
}

// Settings is what was asked for, with references to the environment in place of secrets.
type Settings struct {
	Command string `json:"command"`
	plan.Plan
	PerMinute bool   `json:"per_minute,omitempty"`
	Seed      uint64 `json:"seed,omitempty"`
}

// Objective is the run's SLO, and whether it was missed.
type Objective struct {
	Text   string `json:"text"`
	Missed bool   `json:"missed"`
	// Percentile and Limit are its first bound on latency.
	Percentile float64 `json:"percentile,omitempty"`
	Limit      Millis  `json:"limit_ms,omitempty"`
}

// Search is the result of the run's last search.
type Search struct {
	Verdict         search.Answer `json:"verdict"`
	Capacity        float64       `json:"capacity"`
	FailedAt        float64       `json:"failed_at"`
	Step            int           `json:"step,omitempty"` // ID of the step that confirmed the capacity
	Margin          float64       `json:"margin,omitempty"`
	Interval        *[2]*float64  `json:"interval,omitempty"` // of the capacity
	DeliveryRate    float64       `json:"delivery_rate,omitempty"`
	By              string        `json:"by"`
	Text            string        `json:"text"`
	Derived         bool          `json:"derived_objective"`
	Stopped         bool          `json:"stopped"`
	Limit           *Limit        `json:"limit,omitempty"`
	Bottleneck      *Bottleneck   `json:"bottleneck,omitempty"`
	RecoverySeconds *float64      `json:"recovery_seconds,omitempty"`
	Seconds         float64       `json:"seconds"`
	Trials          []Trial       `json:"trials"`
}

// A Trial is one load that a search judged.
type Trial struct {
	Step    int            `json:"step"`
	Value   float64        `json:"value"`
	Rate    float64        `json:"rate"`
	Outcome search.Outcome `json:"outcome"`
	Text    string         `json:"text"`
}

// A Limit names what held the load back.
type Limit struct {
	Kind search.LimitKind `json:"kind"`
	Knob string           `json:"knob,omitempty"`
	Text string           `json:"text"`
}

// Difference is the second target less the first.
type Difference struct {
	Rate    float64  `json:"rate"`
	Latency Ranked   `json:"latency_ms"`
	Figures []Change `json:"figures,omitempty"`
}

// TargetReport holds the figures of one target.
type TargetReport struct {
	URL        string  `json:"url"`
	Label      string  `json:"label,omitempty"`
	Protocol   string  `json:"protocol"`
	Workload   string  `json:"workload"`
	FanOut     bool    `json:"fan_out,omitempty"`
	ListenOnly bool    `json:"listen_only,omitempty"`
	Seconds    float64 `json:"seconds"`
	Turns      int     `json:"turns,omitempty"`

	Figures
	CompletedRate float64  `json:"completed_rate"`
	DeliveryRate  float64  `json:"delivery_rate,omitempty"`
	Service       *Latency `json:"service_ms"`
	FailureTime   *Latency `json:"failure_ms"`
	Lateness      *Latency `json:"lateness_ms,omitempty"`

	Errors        map[string]int64      `json:"errors"`
	Connections   Connections           `json:"connections"`
	Counters      map[string]int64      `json:"counters"`
	CounterUnits  map[string]stats.Unit `json:"counter_units,omitempty"`
	BytesSent     int64                 `json:"bytes_sent"`
	BytesReceived int64                 `json:"bytes_received"`
	BytesLate     int64                 `json:"bytes_late,omitempty"` // the part of BytesReceived that came after the end

	FailureSamples []FailureSample `json:"failure_samples,omitempty"`
	unsavedSamples []FailureSample // for the summary alone

	Missed     bool           `json:"missed,omitempty"` // the objective, by this target
	Checks     []search.Check `json:"checks,omitempty"`
	Limit      *Limit         `json:"limit,omitempty"`
	Bottleneck *Bottleneck    `json:"bottleneck,omitempty"`
	Recovery   *Recovery      `json:"recovery,omitempty"`
	Advice     []string       `json:"advice,omitempty"`

	Journeys   []Journey  `json:"journeys,omitempty"`
	Logins     *Logins    `json:"logins,omitempty"`
	Operations []Row      `json:"operations,omitempty"`
	Statuses   []Row      `json:"statuses,omitempty"`
	Endpoints  []Row      `json:"endpoints,omitempty"`
	Steps      []Step     `json:"steps"`
	Series     []Sample   `json:"series"`
	Watched    []Watched  `json:"watched,omitempty"`
	Histograms Histograms `json:"histograms"`
	Blocks     *Blocks    `json:"blocks,omitempty"`
}

// Figures describes the requests of a target, a step or a row.
type Figures struct {
	Requests   stats.Requests      `json:"requests"`
	Rate       float64             `json:"rate"`
	Throughput float64             `json:"throughput"`
	Latency    *Latency            `json:"latency_ms"`
	Timers     map[string]*Latency `json:"timers_ms,omitempty"`
	Unanswered int64               `json:"unanswered"`
	Ranked     *Ranked             `json:"ranked_ms"`
	// JourneyTotal sums up the journeys of a target or a step.
	JourneyTotal *JourneyCounts `json:"journey_total,omitempty"`
}

// Millis is a time in milliseconds.
type Millis float64

// Latency sums up the samples of one histogram.
type Latency struct {
	Min  Millis `json:"min"`
	Mean Millis `json:"mean"`
	P50  Millis `json:"p50"`
	P75  Millis `json:"p75"`
	P90  Millis `json:"p90"`
	P99  Millis `json:"p99"`
	P999 Millis `json:"p99.9"`
	Max  Millis `json:"max"`
}

// Ranked holds percentiles over successes and unanswered requests together, with the unanswered
// ranked slowest. A percentile that falls among the unanswered is nil.
type Ranked struct {
	P50  *Millis `json:"p50"`
	P90  *Millis `json:"p90"`
	P99  *Millis `json:"p99"`
	P999 *Millis `json:"p99.9"`
}

// Connections describes the connections of a target, warm-up included.
type Connections struct {
	Opened    int64                 `json:"opened"`
	Failed    int64                 `json:"failed"`
	Peak      int                   `json:"peak"`
	Dropped   int64                 `json:"dropped"`
	Connect   *Latency              `json:"connect_ms"`
	TLS       *Latency              `json:"tls_ms"`
	Handshake *Latency              `json:"handshake_ms"`
	Replies   *RepliesPerConnection `json:"replies,omitempty"`
}

// RepliesPerConnection is the number of replies on each connection that was open at the end.
type RepliesPerConnection struct {
	Min  int64   `json:"min"`
	Mean float64 `json:"mean"`
	Max  int64   `json:"max"`
}

// A Row holds the figures of one operation, status or endpoint.
type Row struct {
	Name string `json:"name"`
	Figures
	FailureTime *Latency `json:"failure_ms,omitempty"`
}

// A Step is a span of the run under one wanted load. Its request counts cover the whole step. Its rate and
// latencies leave out the settling time, if the step lasted longer than that.
type Step struct {
	ID      int     `json:"id"`
	Load    Load    `json:"load"`
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
	Settled bool    `json:"settled"`
	Figures
	Service *Latency `json:"service_ms"`
	// Counters holds the deliveries of the step's sends, in fan-out.
	Counters     map[string]int64 `json:"counters,omitempty"`
	DeliveryRate float64          `json:"delivery_rate,omitempty"`
	Operations   []Row            `json:"operations,omitempty"` // of the best step
	Journeys     []Journey        `json:"journeys,omitempty"`   // likewise
	Watched      []WatchedMean    `json:"watched,omitempty"`
	CPU          Millis           `json:"cpu_ms,omitempty"` // the target's, for each request

	Outcome    search.Outcome `json:"outcome,omitempty"`
	Text       string         `json:"text,omitempty"` // why it failed, or its figure for the objective
	Transition bool           `json:"transition,omitempty"`
	Best       bool           `json:"best,omitempty"`
	Moving     bool           `json:"moving,omitempty"`
	Merged     bool           `json:"merged,omitempty"`
	Disturbed  bool           `json:"disturbed,omitempty"`
}

// Load is the knobs of a step.
type Load struct {
	Users       int     `json:"users"`
	Connections int     `json:"connections"`
	Pipeline    int     `json:"pipeline"`
	Rate        float64 `json:"rate"`
	SpawnRate   float64 `json:"spawn_rate,omitempty"`
	Poisson     bool    `json:"poisson,omitempty"`
	Interval    Millis  `json:"interval_ms,omitempty"`
	ThinkMin    Millis  `json:"think_min_ms,omitempty"`
	ThinkMax    Millis  `json:"think_max_ms,omitempty"`
	Changes     string  `json:"changes,omitempty"` // to the workload's options, as NAME=VALUE
}

// A Sample is a span of the time series. Its counts are what that span added.
type Sample struct {
	At      float64 `json:"at"`
	Seconds float64 `json:"seconds"`
	Changed bool    `json:"changed,omitempty"`
	Paused  bool    `json:"paused,omitempty"`

	DeliveryRate *float64 `json:"delivery_rate,omitempty"`

	Wanted   float64        `json:"wanted_rate"`
	Rate     float64        `json:"rate"`
	Requests stats.Requests `json:"requests"`
	Ranked   *Ranked        `json:"ranked_ms"`
	Mean     *Millis        `json:"mean_ms"`
	Max      *Millis        `json:"max_ms"`

	Users         int              `json:"users"`
	Connections   int              `json:"connections"`
	InFlight      int              `json:"in_flight"`
	Waiting       int              `json:"waiting"`
	Opened        int64            `json:"opened"`
	BytesSent     int64            `json:"bytes_sent"`
	BytesReceived int64            `json:"bytes_received"`
	Counters      map[string]int64 `json:"counters,omitempty"`
}

// Watched is a figure from the target's side, with a value for each sample of the series.
type Watched struct {
	Source string     `json:"source"`
	Name   string     `json:"name"`
	Unit   stats.Unit `json:"unit"`
	Values []*float64 `json:"values"` // nil is a gap
}

// Histograms holds the whole run's distributions.
type Histograms struct {
	Latency []Bucket `json:"latency_ms"`
	Service []Bucket `json:"service_ms"`
	Failure []Bucket `json:"failure_ms"`
}

// A Bucket is a time in milliseconds and the number of samples within 0.4% of it.
type Bucket [2]float64

// Generator describes what making the load cost.
type Generator struct {
	CPUSeconds float64           `json:"cpu_seconds"`
	Saturated  bool              `json:"saturated"`
	Seconds    float64           `json:"seconds"` // in which that CPU time was spent
	Driver     string            `json:"driver"`
	Cores      int               `json:"cores"`
	Shards     int               `json:"shards"`
	PeakMemory int64             `json:"peak_memory_bytes"`
	FileLimit  int               `json:"file_limit"`
	Series     []GeneratorSample `json:"series"`
}

// A GeneratorSample describes knee itself over a span of the time series.
type GeneratorSample struct {
	At         float64 `json:"at"`
	CPU        float64 `json:"cpu_cores"`
	Busiest    float64 `json:"busiest_shard"`
	Memory     int64   `json:"memory_bytes"`
	Goroutines int     `json:"goroutines"`
	Threads    int     `json:"threads"`
	Files      int     `json:"files"`
}

// Agent is one process of a fleet. Its figures are over all targets.
type Agent struct {
	Row
	CPUSeconds  float64 `json:"cpu_seconds"`
	Cores       int     `json:"cores"`
	Lost        bool    `json:"lost"`
	ClockOffset Millis  `json:"clock_offset_ms"`
	ClockError  Millis  `json:"clock_error_ms"`
}

// Machine describes where the run was started.
type Machine struct {
	Host   string `json:"host"`
	OS     string `json:"os"`
	Arch   string `json:"arch"`
	Kernel string `json:"kernel"`
	CPU    string `json:"cpu"`
	Cores  int    `json:"cores"`
	Memory uint64 `json:"memory_bytes"`
}

package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
)

// This file writes the headline fields of other tools' results, for the scripts that
// read them. Both describe the first target, and count only successes as throughput.

type memtierResult struct {
	Configuration memtierConfiguration `json:"configuration"`
	Run           memtierRun           `json:"run information"`
	// Stats has a memtierStats for each command, and beside them a memtierRuntime.
	Stats map[string]any `json:"ALL STATS"`
}

type memtierConfiguration struct {
	Clients  int    `json:"clients"`
	Pipeline int    `json:"pipeline"`
	Server   string `json:"server"`
	Threads  int    `json:"threads"`
	Tool     string `json:"tool"`
}

type memtierRun struct {
	Connections int `json:"Connections per thread"`
	Format      int `json:"Format version"`
	Seconds     float64
	Threads     int
}

// memtierRows names the commands that memtier_benchmark counts as sets and gets. One keeps
// its own name if another command of the run has that row.
var memtierRows = map[string]string{"SETEX": "SET", "PSETEX": "SET", "SETRANGE": "SET", "GETRANGE": "GET", "MGET": "GET"}

type memtierStats struct {
	Count       int64              `json:"Count"`
	Rate        float64            `json:"Ops/sec"`
	Hits        float64            `json:"Hits/sec"`
	Misses      float64            `json:"Misses/sec"`
	Errors      int64              `json:"Errors"`
	Latency     Millis             `json:"Latency"`
	Mean        Millis             `json:"Average Latency"`
	Min         Millis             `json:"Min Latency"`
	Max         Millis             `json:"Max Latency"`
	Traffic     *float64           `json:"KB/sec,omitempty"`
	Percentiles map[string]*Millis `json:"Percentile Latencies"`
}

type memtierRuntime struct {
	Start       int64  `json:"Start time"`
	Finish      int64  `json:"Finish time"`
	Duration    int64  `json:"Total duration"`
	Unit        string `json:"Time unit"`
	Interrupted bool   `json:",string"`
}

func memtierStatsOf(f Figures) memtierStats {
	l, ranked := cmp.Or(f.Latency, &Latency{}), cmp.Or(f.Ranked, &Ranked{})
	return memtierStats{
		Count: f.Requests.OK, Rate: f.Throughput, Errors: f.Requests.Errors(), Latency: l.Mean, Mean: l.Mean, Min: l.Min, Max: l.Max,
		Percentiles: map[string]*Millis{"p50.00": ranked.P50, "p90.00": ranked.P90, "p99.00": ranked.P99, "p99.90": ranked.P999},
	}
}

func (r *Report) writeMemtier(w io.Writer) error {
	t, load := r.firstTarget()
	totals := memtierStatsOf(t.Figures)
	seconds := t.Seconds
	if t.Throughput > 0 && t.Rate > 0 {
		seconds *= t.Rate / t.Throughput // the counts include a backlog, which took longer
	}
	totals.Hits, totals.Misses = perSecond(t.Counters[stats.Hits], seconds), perSecond(t.Counters[stats.Misses], seconds)
	totals.Traffic = new(rounded((perSecond(t.BytesSent, seconds) + perSecond(t.BytesReceived-t.BytesLate, t.Seconds)) / 1024))
	length := int64(1000 * t.Seconds)
	all := map[string]any{
		"Totals": totals, "Sets": memtierStatsOf(Figures{}), "Gets": memtierStatsOf(Figures{}), "Waits": memtierStatsOf(Figures{}),
		"Runtime": memtierRuntime{r.Started.UnixMilli(), r.Started.UnixMilli() + length, length, "MILLISECONDS", r.Interrupted},
	}
	taken := map[string]bool{}
	for _, operation := range t.Operations {
		taken[operation.Name] = true
	}
	for _, operation := range t.Operations {
		name := cmp.Or(operation.Name, "-")
		if row := memtierRows[name]; row != "" && !taken[row] {
			name, taken[row] = row, true
		}
		figures := memtierStatsOf(operation.Figures)
		if name == "GET" {
			figures.Hits, figures.Misses = totals.Hits, totals.Misses
		}
		all[strings.ToUpper(name[:1])+strings.ToLower(name[1:])+"s"] = figures
	}
	return writeJSON(w, memtierResult{
		memtierConfiguration{load.Connections, load.Pipeline, t.URL, 1, "knee " + r.Version},
		memtierRun{load.Connections, 2, math.Round(t.Seconds), 1}, all,
	})
}

func (r *Report) firstTarget() (t TargetReport, last Load) {
	if len(r.Targets) > 0 {
		t = r.Targets[0]
	}
	if len(t.Steps) > 0 {
		last = t.Steps[len(t.Steps)-1].Load
	}
	return t, last
}

type fortioResult struct {
	RunType, Version, Labels        string
	StartTime                       time.Time
	RequestedQPS, RequestedDuration string
	ActualQPS                       float64
	ActualDuration                  time.Duration
	NumThreads                      int
	Exactly                         int64
	DurationHistogram               fortioHistogram
	ErrorsDurationHistogram         fortioHistogram
	RetCodes                        map[string]int64
	URL                             string `json:",omitempty"`
	Destination                     string `json:",omitempty"`
	SocketCount                     int64
}

// A fortioHistogram is in seconds.
type fortioHistogram struct {
	Count                      int64
	Min, Max, Sum, Avg, StdDev float64
	Data                       []fortioBucket
	Percentiles                []fortioPercentile `json:",omitempty"`
}

type fortioBucket struct {
	Start, End, Percent float64
	Count               int64
}

type fortioPercentile struct{ Percentile, Value float64 }

func fortioHistogramOf(l *Latency, buckets []Bucket) (h fortioHistogram) {
	if l == nil {
		return h
	}
	seconds := func(m Millis) float64 { return m.duration().Seconds() }
	h.Min, h.Max, h.Avg = seconds(l.Min), seconds(l.Max), seconds(l.Mean)
	var squares float64
	start := h.Min
	for _, b := range buckets {
		end := seconds(Millis(b[0]))
		h.Count += int64(b[1])
		squares += b[1] * (end - h.Avg) * (end - h.Avg)
		h.Data, start = append(h.Data, fortioBucket{start, end, float64(h.Count), int64(b[1])}), end
	}
	count := float64(max(h.Count, 1))
	for i := range h.Data {
		h.Data[i].Percent = 100 * h.Data[i].Percent / count
	}
	h.Sum, h.StdDev = h.Avg*float64(h.Count), math.Sqrt(squares/count)
	// Readers take these by position.
	h.Percentiles = []fortioPercentile{{50, seconds(l.P50)}, {75, seconds(l.P75)}, {90, seconds(l.P90)}, {99, seconds(l.P99)}, {99.9, seconds(l.P999)}}
	return h
}

// fortioByStatus is the type of run whose outcomes Fortio's readers take for status codes. It
// serves every protocol that declares no labels of its own.
const fortioByStatus = "HTTP"

func (r *Report) writeFortio(w io.Writer) error {
	t, load := r.firstTarget()
	result := fortioResult{
		RunType: fortioByStatus, URL: t.URL, Version: "knee " + r.Version, Labels: t.Label, StartTime: r.Started,
		RequestedQPS: "max", RequestedDuration: "until stop",
		ActualQPS: t.Throughput, ActualDuration: Millis(1000 * t.Seconds).duration(), NumThreads: load.Connections,
		DurationHistogram:       fortioHistogramOf(t.Latency, t.Histograms.Latency),
		ErrorsDurationHistogram: fortioHistogramOf(t.FailureTime, t.Histograms.Failure),
		RetCodes:                map[string]int64{}, SocketCount: t.Connections.Opened,
	}
	if load.engineLoad().WantedRate() > 0 {
		result.RequestedQPS = units.Exact(load.engineLoad().WantedRate())
	}
	asked := r.Settings.Plan
	if text, ok := asked.Get("requests"); ok {
		result.Exactly, _ = units.ParseCount(text)
		result.RequestedDuration = fmt.Sprintf("exactly %d calls", result.Exactly)
	} else if text, ok := asked.Get("duration"); ok {
		duration, _ := units.ParseDuration(text)
		result.RequestedDuration = duration.String()
	}
	withoutStatus, errorCode := t.Requests.Errors(), "-1"
	if p, _ := plan.ProtocolOf(t.URL); p.Fortio.RunType != "" {
		result.RunType, result.URL, result.Destination, errorCode = p.Fortio.RunType, "", t.URL, p.Fortio.Failure
		result.RetCodes[p.Fortio.Success] = t.Requests.OK
	} else {
		for _, status := range t.Statuses {
			if _, err := strconv.Atoi(status.Name); err == nil {
				result.RetCodes[status.Name] = status.Requests.OK + status.Requests.Failed
				withoutStatus -= status.Requests.Failed
			}
		}
	}
	if withoutStatus > 0 {
		result.RetCodes[errorCode] = withoutStatus
	}
	return writeJSON(w, result)
}

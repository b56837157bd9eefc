// Package watch samples what a target spends: a local process, or a Prometheus endpoint.
package watch

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine/stats"
)

const (
	period        = time.Second
	sampleTimeout = 2 * time.Second
)

// The names under which every kind of source gives the usual figures.
const (
	threads    = "threads"
	goroutines = "goroutines"
	cpu        = "cpu"
	memory     = "memory"
)

// A Source is something to watch. It keeps its last sample, so it serves one Watcher.
type Source struct {
	name   string
	sample func(context.Context) ([]stats.Reading, error)
	// transport is nil for a process.
	transport *http.Transport
}

// Parse reads a source: pid:123, name:nginx or just nginx, each:daprd, or the URL of a
// Prometheus endpoint, which may name further metrics after a #.
func Parse(text string) (Source, error) {
	text = strings.TrimSpace(text)
	kind, rest, _ := strings.Cut(text, ":")
	if _, err := strconv.Atoi(text); err == nil {
		kind, rest = "pid", text
	}
	switch kind = strings.ToLower(kind); {
	case kind == "http", kind == "https":
		return endpointSource(text)
	case kind == "pid":
		pid, err := strconv.ParseInt(rest, 10, 32)
		if err != nil || pid <= 0 {
			return Source{}, errors.New("a process id is a positive number, as in pid:123")
		}
		return pidSource(int32(pid)), nil
	case kind == "name" && rest != "":
		return nameSource(rest), nil
	case kind == "each" && rest != "":
		return eachSource(rest), nil
	case text != "" && !strings.ContainsAny(text, ":/"):
		return nameSource(text), nil
	}
	return Source{}, errors.New("give pid:123, name:nginx, each:daprd or a Prometheus endpoint such as http://host:9090/metrics")
}

// Trust sets which certificates an https endpoint may have. Call it before the first sample.
func (s Source) Trust(config *tls.Config) {
	if s.transport != nil {
		s.transport.TLSClientConfig = config.Clone()
	}
}

// Check samples the source once, so that a mistake can be pointed out before a run.
func (s Source) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	if _, err := s.sample(ctx); err != nil {
		return fmt.Errorf("cannot watch %s: %w", s.name, err)
	}
	return nil
}

// A Watcher samples its sources each second, none of them holding up another.
type Watcher struct {
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	latest [][]stats.Reading // by source
}

// Start begins to sample the sources.
func Start(sources ...Source) *Watcher {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{stop: stop, latest: make([][]stats.Reading, len(sources))}
	for i, source := range sources {
		w.running.Go(func() { w.follow(ctx, i, source) })
	}
	return w
}

// Readings returns the latest figures. Those of a source that failed are gaps.
func (w *Watcher) Readings() []stats.Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.latest...)
}

// Stop ends the sampling. The last readings remain.
func (w *Watcher) Stop() {
	w.stop()
	w.running.Wait()
}

func (w *Watcher) follow(ctx context.Context, index int, source Source) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	// A source that never answers still needs something to show its gap in.
	readings := []stats.Reading{{Name: cpu, Unit: stats.Cores}}
	for {
		sampleCtx, cancel := context.WithTimeout(ctx, sampleTimeout)
		fresh, err := source.sample(sampleCtx)
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			fresh = gaps(readings)
		}
		for i := range fresh {
			fresh[i].Source = cmp.Or(fresh[i].Source, source.name)
		}
		readings = fresh
		w.mu.Lock()
		w.latest[index] = readings
		w.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func gaps(known []stats.Reading) []stats.Reading {
	missing := make([]stats.Reading, len(known))
	for i, r := range known {
		missing[i] = stats.Reading{Source: r.Source, Name: r.Name, Unit: r.Unit, Gap: true}
	}
	return missing
}

// A meter turns a cumulative figure into a rate.
type meter struct {
	total float64
	at    time.Time
}

// Over a shorter time the ticks in which CPU time is counted would be most of the figure.
const shortestSpan = period / 2

// rate returns the gain per second since the last reading. There is none at
// first, or after a restart has set the figure back.
func (m *meter) rate(total float64, now time.Time) (perSecond float64, ok bool) {
	last := *m
	*m = meter{total, now}
	if last.at.IsZero() || total < last.total || now.Sub(last.at) < shortestSpan {
		return 0, false
	}
	return (total - last.total) / now.Sub(last.at).Seconds(), true
}

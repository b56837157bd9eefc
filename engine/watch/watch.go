// Package watch samples a target's resource use: its processes and its host, locally or through ssh,
// and its Prometheus metrics.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const (
	// period is short enough for a whole sample to fit in a search's briefest overload.
	period = time.Second / 2
	// A source whose fastest sample takes longer than costly is sampled half as often.
	costly        = 25 * time.Millisecond
	sampleTimeout = 2 * time.Second
)

// A Watcher samples its sources, none of them holding up another.
type Watcher struct {
	secrets []string
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	followed []*followed
	readings []stats.Reading // of all sources; nil once one has changed
}

type followed struct {
	Source
	readings []stats.Reading
	problem  error // why it has never answered
}

// Start returns a watcher that masks the secrets in the names of its readings.
func Start(secrets []string, sources ...Source) *Watcher {
	w := &Watcher{secrets: secrets}
	w.ctx, w.stop = context.WithCancel(context.Background())
	for _, source := range sources {
		_ = w.Add(source) // a duplicate is ignored
	}
	return w
}

// Add begins to sample a source, and the host of a process.
func (w *Watcher) Add(source Source) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.add(source)
	if source.local {
		_ = w.add(hostSource()) // it may be there already
	}
	return err
}

func (w *Watcher) add(source Source) error {
	if w.ctx.Err() != nil || slices.ContainsFunc(w.followed, func(f *followed) bool { return f.text == source.text }) {
		source.Close()
		return errors.New(source.name + " is watched already")
	}
	f := &followed{Source: source}
	w.followed = append(w.followed, f)
	w.running.Go(func() { w.follow(f) })
	return nil
}

// Readings returns the latest figures, which are shared. Those of a source that failed are gaps.
func (w *Watcher) Readings() []stats.Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.readings != nil {
		return w.readings
	}
	// Processes of one remote host each bring its figures, and a page may be watched twice.
	seen := map[[2]string]bool{}
	for _, f := range w.followed {
		for _, r := range f.readings {
			if r.Role != stats.Series {
				key := [2]string{r.Source, r.Name}
				if seen[key] {
					continue
				}
				seen[key] = true
			}
			w.readings = append(w.readings, r)
		}
	}
	return w.readings
}

// Problems says why sources have never answered.
func (w *Watcher) Problems() (problems []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.followed {
		if f.problem != nil {
			problems = append(problems, redact.Line(fmt.Sprintf("Cannot watch %s: %v.", f.name, f.problem), w.secrets...))
		}
	}
	return problems
}

// Stop ends the sampling. The last readings remain.
func (w *Watcher) Stop() {
	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.running.Wait()
}

func (w *Watcher) follow(f *followed) {
	defer f.Close()
	// A placeholder, so that a source that never answers is shown as a gap.
	readings, answered := []stats.Reading{{Name: stats.CPU, Unit: stats.Cores}}, false
	secrets := slices.Concat(w.secrets, redact.URLSecrets(f.text))
	quickest, safe := sampleTimeout, map[string]string{}
	for {
		began := time.Now()
		ctx, cancel := context.WithTimeout(w.ctx, sampleTimeout)
		fresh, err := f.sample(ctx)
		cancel()
		if w.ctx.Err() != nil {
			return
		}
		now := time.Now()
		if err != nil {
			fresh = gaps(readings)
		} else {
			answered, quickest = true, min(quickest, now.Sub(began))
		}
		if len(safe) > 2*maxSeries {
			clear(safe)
		}
		for i := range fresh {
			r := &fresh[i]
			if safe[r.Name] == "" {
				safe[r.Name] = redact.Line(r.Name, secrets...)
			}
			r.Source, r.Name, r.At, r.Span = cmp.Or(r.Source, f.name), safe[r.Name], now, r.Span+now.Sub(began)
		}
		readings = fresh
		w.mu.Lock()
		f.readings, w.readings = readings, nil
		if f.problem = err; answered || errors.Is(err, ErrLoggingIn) {
			f.problem = nil
		}
		w.mu.Unlock()
		wait := period
		if quickest > costly {
			wait *= 2
		}
		select {
		case <-w.ctx.Done():
			return
		case <-time.After(max(time.Until(began.Add(wait)), shortestSpan)):
		}
	}
}

func gaps(known []stats.Reading) (missing []stats.Reading) {
	for _, r := range known {
		if r.Role == stats.Shown {
			missing = append(missing, stats.Reading{Source: r.Source, Name: r.Name, Unit: r.Unit, Gap: true})
		}
	}
	return missing
}

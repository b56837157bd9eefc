// Package info samples the servers' own figures with INFO.
package info

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const (
	period   = time.Second / 2 // so that a whole sample fits in a search's shortest overload
	patience = 2 * time.Second
)

// A gauge is one reading: a sum of INFO fields, added over all primaries or taken from the highest.
type gauge struct {
	name    string
	unit    stats.Unit
	fields  []string
	limit   string // the field that bounds it
	highest bool
}

var gauges = []gauge{
	{name: "operations", unit: stats.PerSecond, fields: []string{"total_commands_processed"}},
	{name: stats.CPU, unit: stats.Cores, fields: []string{"used_cpu_user", "used_cpu_sys"}},
	{name: stats.BusiestThread, unit: stats.Share, fields: []string{"used_cpu_user_main_thread", "used_cpu_sys_main_thread"}, highest: true},
	{name: stats.Memory, unit: stats.Bytes, fields: []string{"used_memory"}, limit: "maxmemory"},
	{name: stats.Clients, unit: stats.Count, fields: []string{"connected_clients"}, limit: "maxclients"},
	{name: "evictions", unit: stats.PerSecond, fields: []string{"evicted_keys"}},
}

func (g gauge) isRate() bool { return g.unit != stats.Count && g.unit != stats.Bytes }

// A sample is the numeric fields of one INFO. It has none if there was no answer.
type sample struct {
	at     time.Time
	fields map[string]float64
}

func parse(text string) map[string]float64 {
	fields := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= math.MaxInt64 {
			fields[name] = number
		}
	}
	return fields
}

func take(ctx context.Context, admin *server.Admin, timeout time.Duration) (s sample, err error) {
	err = admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) error {
		text, err := client.Info(ctx).Result()
		s = sample{time.Now(), parse(text)}
		return err
	})
	return s, err
}

// Capacity returns the sum of the servers' maxmemory.
func Capacity(ctx context.Context, nodes []*server.Node, timeout time.Duration) (int64, error) {
	var total float64
	for _, node := range nodes {
		admin := server.Admin{Node: node}
		s, err := take(ctx, &admin, timeout)
		admin.Close()
		if err != nil {
			return 0, fmt.Errorf("INFO failed (%s)", server.Explain(err))
		}
		if s.fields["maxmemory"] < 1 {
			return 0, errors.New("the server states no maxmemory")
		}
		total += s.fields["maxmemory"]
	}
	return int64(min(total, 1<<62)), nil
}

// A history is the last two samples of one server.
type history struct {
	admin       server.Admin
	before, now sample
	refused     bool
}

// value is not ok if a sample is missing, or if the server has restarted between two.
func (h *history) value(g gauge) (value float64, ok bool) {
	for _, field := range g.fields {
		now, found := h.now.fields[field]
		if g.isRate() {
			before, had := h.before.fields[field]
			found = found && had && now >= before && h.now.at.After(h.before.at)
			now = (now - before) / h.now.at.Sub(h.before.at).Seconds()
		}
		if !found {
			return 0, false
		}
		value += now
	}
	return value, true
}

// A Sampler follows the primaries of a target, with a connection to each.
type Sampler struct {
	Primaries func() []*server.Node
	Publish   func([]stats.Reading)

	servers map[*server.Node]*history
	offered map[string]bool // the gauges whose fields have been seen
}

// Run samples until ctx ends, or until the servers refuse INFO.
func (s *Sampler) Run(ctx context.Context) {
	s.servers, s.offered = map[*server.Node]*history{}, map[string]bool{}
	defer s.keep(nil)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		refused := s.sampleAll(ctx)
		if ctx.Err() != nil {
			return
		}
		s.Publish(s.readings())
		if refused {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// keep sets the servers to sample, and closes the connections to others.
func (s *Sampler) keep(nodes []*server.Node) {
	old := s.servers
	s.servers = map[*server.Node]*history{}
	for _, node := range nodes {
		if s.servers[node] = old[node]; old[node] == nil {
			s.servers[node] = &history{admin: server.Admin{Node: node}}
		}
		delete(old, node)
	}
	for _, h := range old {
		h.admin.Close()
	}
}

func (s *Sampler) sampleAll(ctx context.Context) (allRefused bool) {
	s.keep(s.Primaries())
	var group sync.WaitGroup
	for _, h := range s.servers {
		group.Go(func() {
			taken, err := take(ctx, &h.admin, patience)
			h.before, h.now = h.now, taken
			h.refused = server.IsRefusal(err, "NOPERM") || server.IsRefusal(err, "ERR") && !strings.Contains(err.Error(), "max number of clients")
		})
	}
	group.Wait()
	for _, h := range s.servers {
		if !h.refused {
			return false
		}
	}
	return true
}

func (s *Sampler) readings() (readings []stats.Reading) {
	var at time.Time
	var span time.Duration
	totals := map[string]float64{}
	for _, h := range s.servers {
		if h.now.at.After(at) && !h.before.at.IsZero() {
			at, span = h.now.at, h.now.at.Sub(h.before.at)
		}
		for name, value := range h.now.fields {
			totals[name] += value
		}
	}
	for _, g := range gauges {
		reading := stats.Reading{Source: "redis", Name: g.name, Unit: g.unit, Limit: totals[g.limit], At: at}
		if g.isRate() {
			reading.Span = span
		}
		for _, h := range s.servers {
			value, ok := h.value(g)
			if reading.Gap = reading.Gap || !ok; g.highest {
				reading.Value = max(reading.Value, min(value, 1))
			} else {
				reading.Value += value
			}
			if _, found := h.now.fields[g.fields[0]]; found {
				s.offered[g.name] = true
			}
		}
		if s.offered[g.name] {
			readings = append(readings, reading)
		}
	}
	// Any other field may be the one that explains a knee, as blocked_clients can.
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		if plainName.MatchString(name) && !strings.HasPrefix(name, "total_") && len(readings) < maxReadings {
			readings = append(readings, stats.Reading{Source: "redis", Name: name, Unit: stats.Count, Value: totals[name], Role: stats.Series, At: at})
		}
	}
	return readings
}

const maxReadings = 400

var plainName = regexp.MustCompile(`^\w{1,60}$`)

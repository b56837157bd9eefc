// Package info samples the servers' own figures with INFO.
package info

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const (
	period   = time.Second
	patience = 2 * time.Second
)

// A gauge is one reading: the sum of some fields over all primaries.
type gauge struct {
	name   string
	unit   stats.Unit
	fields []string
}

var gauges = []gauge{
	{"operations", stats.PerSecond, []string{"total_commands_processed"}},
	{"cpu", stats.Cores, []string{"used_cpu_user", "used_cpu_sys"}},
	{"memory", stats.Bytes, []string{"used_memory"}},
	{"clients", stats.Count, []string{"connected_clients"}},
	{"evictions", stats.PerSecond, []string{"evicted_keys"}},
}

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
		if g.unit == stats.PerSecond || g.unit == stats.Cores {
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

// Run samples once a second until ctx ends, or until the servers refuse INFO.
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

// keep makes nodes the servers that are sampled.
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
	for _, g := range gauges {
		reading := stats.Reading{Source: "redis", Name: g.name, Unit: g.unit}
		for _, h := range s.servers {
			value, ok := h.value(g)
			reading.Value, reading.Gap = reading.Value+value, reading.Gap || !ok
			if _, found := h.now.fields[g.fields[0]]; found {
				s.offered[g.name] = true
			}
		}
		if s.offered[g.name] {
			readings = append(readings, reading)
		}
	}
	return readings
}

package info

import (
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/redis/internal/server"
)

func TestReadingsAreSummedAndARestartIsAGap(t *testing.T) {
	start := time.Now()
	over2s := func(before, now string) *history {
		return &history{before: sample{start, parse(before)}, now: sample{start.Add(2 * time.Second), parse(now)}}
	}
	s := Sampler{offered: map[string]bool{}, servers: map[*server.Node]*history{
		{}: over2s("used_cpu_user:1\r\nused_cpu_sys:1\r\nevicted_keys:0", "# CPU\r\nused_cpu_user:1.5\r\nused_cpu_sys:1.5\r\nused_memory:10\r\nevicted_keys:0"),
		{}: over2s("used_cpu_user:0\r\nused_cpu_sys:0\r\nevicted_keys:9", "used_cpu_user:2\r\nused_cpu_sys:0\r\nused_memory:5\r\nevicted_keys:1\r\nconnected_clients:NaN"),
	}}
	at, span := start.Add(2*time.Second), 2*time.Second
	want := []stats.Reading{
		{Source: "redis", Name: "cpu", Unit: stats.Cores, Value: 1.5, At: at, Span: span},
		{Source: "redis", Name: "memory", Unit: stats.Bytes, Value: 15, At: at},
		{Source: "redis", Name: "evictions", Unit: stats.PerSecond, Gap: true, At: at, Span: span},
		{Source: "redis", Name: "evicted_keys", Unit: stats.Count, Value: 1, At: at, Role: stats.Series},
	}
	if got := s.readings(); !reflect.DeepEqual(got[:len(want)], want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzInfo(f *testing.F) {
	f.Add("used_cpu_user:1\r\nused_cpu_sys:1e308", "# CPU\r\nused_cpu_user:2\r\nused_cpu_sys:Inf\r\nused_memory:-1")
	f.Fuzz(func(t *testing.T, before, now string) {
		h := history{before: sample{time.Unix(0, 0), parse(before)}, now: sample{time.Unix(1, 0), parse(now)}}
		for _, g := range gauges {
			if value, _ := h.value(g); !(value >= 0) || math.IsInf(value, 0) {
				t.Errorf("%s is %v", g.name, value)
			}
		}
	})
}

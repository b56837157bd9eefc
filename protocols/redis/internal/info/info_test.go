package info

import (
	"reflect"
	"testing"
	"time"

	"github.com/knee/knee/internal/stats"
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
	want := []stats.Reading{
		{Source: "redis", Name: "cpu", Unit: stats.Cores, Value: 1.5},
		{Source: "redis", Name: "memory", Unit: stats.Bytes, Value: 15},
		{Source: "redis", Name: "evictions", Unit: stats.PerSecond, Gap: true},
	}
	if got := s.readings(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

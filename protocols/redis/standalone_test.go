package redis

import (
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

func TestSeparateServersAreEachFilledAndSampledOnce(t *testing.T) {
	t.Parallel()
	a, b := startNode(t, "--maxclients", "100"), startNode(t, "--maxclients", "200")
	r := start(t, paced(3, 1), "redis://"+a.Addr+","+b.Addr+",localhost:"+portOf(a.Addr), "prefill", "true", "keys", "3000", "ratio", "0:1")
	r.more(10)
	if a.size() != 3000 || b.size() != 3000 || a.calls("set") != 3000 {
		t.Fatalf("%d and %d keys, and %d writes to the first", a.size(), b.size(), a.calls("set"))
	}
	r.Until("the figures of both", func(target engine.TargetSnapshot) bool {
		return slices.ContainsFunc(target.Readings, func(r stats.Reading) bool { return r.Name == stats.Clients && r.Limit == 300 })
	})
}

func TestFanOutIsRefusedOnSeparateServers(t *testing.T) {
	t.Parallel()
	a, b := startNode(t), startNode(t)
	for _, scenario := range []string{"broadcast", "stream"} {
		cannotStart(t, "2 separate servers", "redis://"+a.Addr+","+b.Addr, "scenario", scenario)
	}
}

func TestAFillSaysHowFullTheCacheReallyWas(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--maxmemory", "40mb")
	n.do("SETRANGE", "mine", "12000000", "x")
	r := start(t, paced(3, 1), n.URL, "fill", "25%", "size", "1000")
	r.Until("the remark", func(target engine.TargetSnapshot) bool {
		return slices.ContainsFunc(target.Advice, func(text string) bool { return strings.Contains(text, "% full, not 25%") })
	})
}

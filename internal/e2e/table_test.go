//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

func TestATablePrefillsOnceForEachSizeAndLeavesNoSurplus(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	knee := testrig.NewKnee(t)
	knee.OK(server.URL, "--fill", "100%", "--capacity", "1MB", "-n", "100", "--vary", "connections=1,2", "--vary", "size=700,1700")
	r := awaitSavedRun(t, knee, "four cells", func(r *report.Report) bool { return len(r.Cells) == 4 })
	commands := server.CLI("INFO", "commandstats")
	if server.CLI("DBSIZE") != "500" || !strings.Contains(commands, "cmdstat_set:calls=1500,") || !strings.Contains(commands, "cmdstat_get:calls=400,") {
		t.Errorf("the server has %s keys after\n%s", server.CLI("DBSIZE"), commands)
	}
	for _, c := range r.Cells {
		if len(c.Runs) != 1 || c.Runs[0].Targets[0].Counters["hits"] != 100 {
			t.Errorf("the cell %v has %d runs, or misses", c.Values, len(c.Runs))
		}
	}
}

func TestNoCellRunsFullerThanItsLabel(t *testing.T) {
	t.Parallel()
	a, b := testrig.StartRedis(t), testrig.StartRedis(t)
	run := func(want string, flags ...string) {
		t.Helper()
		result := testrig.NewKnee(t).Run(append([]string{"run", "--vary", "fill=20%,5%", "--capacity", "1MB", "--size", "700", "-n", "10"}, flags...)...)
		if (result.Status == 0) != (want == "") || !strings.Contains(result.Stdout+result.Stderr, want) {
			t.Errorf("%q gave %+v, want %q", flags, result, want)
		}
	}
	run("other keys or fields", a.URL, "--vary", "key-prefix=a:,b:")
	run("from small to large", a.URL, "--data-offset", "5")
	run("would add to the values", a.URL, "--prefill-command", "RPUSH __key__ __data__")
	for _, command := range []string{"SADD set __key__", "SADD __key__ m", "SET __key__ __data__ nx", "HSET __key__ {seq} v"} {
		run("from small to large", a.URL, "--prefill-command", command)
	}
	if keys := a.CLI("DBSIZE"); keys != "0" {
		t.Errorf("refused tables wrote %s keys", keys)
	}
	run("", "--vary", "target="+a.URL+","+b.URL)
	if first, second := a.CLI("DBSIZE"), b.CLI("DBSIZE"); first != "50" || second != "50" {
		t.Errorf("the servers have %s and %s keys", first, second)
	}
	a.CLI("SET", "h:knee:150", "mine")
	run("2 of 2 runs failed", a.URL, "--prefill-command", "HSET h:__key__ f __data__")
}

func TestVariedSecretsAreSentAndNotShown(t *testing.T) {
	t.Parallel()
	target := startWitness(t)
	result := testrig.NewKnee(t).Run(target.URL, "-n", "1", "--json", "-", "--vary", "header=X-Api-Key: first-s3cr3t,X-Api-Key: second-s3cr3t")
	if seen := target.requests(); !strings.Contains(seen, "first-s3cr3t") || !strings.Contains(seen, "second-s3cr3t") ||
		result.Status != 0 || strings.Contains(result.Stdout+result.Stderr, "s3cr3t") {
		t.Errorf("the target saw\n%s\nand knee gave %+v", seen, result)
	}
}

func TestSizeAndRatioChangeDuringARun(t *testing.T) {
	r := newDetachRig(t)
	server := testrig.StartRedis(t)
	r.url = server.URL
	r.detach("--keys", "1", "--local-agents", "1")
	r.expect(2, "only reads", "ctl", "set", "size=77")
	r.expect(0, "ratio=1:1 size=77", "ctl", "set", "size=77", "ratio=1:1")
	testrig.Wait(t, "a value of that size", func() bool { return server.CLI("STRLEN", "knee:1") == "77" })
	r.expect(0, "SET", "ctl", "stop")

	target := startWitness(t)
	r.url = target.URL
	r.detach("--size", "1KB")
	r.expect(0, "size=3", "ctl", "set", "size=3")
	testrig.Wait(t, "a body of that size", func() bool {
		seen := target.requests()
		return len(seen)-strings.LastIndex(seen, " ") == len(" abc")
	})
}

package reply

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/knee/knee/protocols/internal/codectest"
)

func TestAMarkIsFoundOnlyByItsOwnConnection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shard := &codectest.Shard{Run: new(codectest.Run)}
		marker, r := NewIDMatcher(shard), shard.Begin(0)
		noise := rapid.StringMatching(`(_|_I|_ID|_ID0a|x)*`)
		message := slices.Concat([]byte(noise.Draw(t, "before")), marker.Append(nil, 8, r), NewIDMatcher(shard).Append(nil, 7, r), []byte(noise.Draw(t, "between")))
		own := marker.Append(nil, 7, r)
		var scanner Scanner
		for _, piece := range codectest.Split(t, slices.Concat(message, own[:MarkSize-1])) {
			if found, _ := marker.Find(&scanner, 7, piece); found != nil {
				t.Fatal("found a mark of another connection or shard")
			}
		}
		if found, rest := marker.Find(&scanner, 7, append(own[MarkSize-1:], "rest"...)); found != r || string(rest) != "rest" {
			t.Fatalf("%v, %q", found, rest)
		}
	})
}

// A conn is a connection that may be retired.
type conn struct{ *codectest.Shard }

func (conn) Retire() {}

func TestOrderTellsSkippedRepliesFromSlowOnes(t *testing.T) {
	// s sends, r is a reply and x a time-out, 10 ms apart. A dot is a second.
	for name, c := range map[string]struct {
		script           string
		caughtUp         bool
		surplus, missing int64
	}{
		"in step":               {"srssrr", true, 0, 0},
		"a greeting":            {"rsr", true, 0, 0},
		"one too many":          {"srr", true, 1, 0},
		"skipped":               {"ssrsr..x", true, 0, 1},
		"skipped, and no later": {"srs..x", true, 0, 0},
		"late":                  {"ssssr.r.xxrr", true, 0, 0},
		"slower than the wait":  {"ssss.r.xxx..", true, 0, 0},
		"slow, but in time":     {"ssr.r..", true, 0, 0},
		"hung":                  {"ssrsr..x", false, 0, 0},
	} {
		link := conn{&codectest.Shard{Run: new(codectest.Run)}}
		audit := NewMatchChecker(link, codectest.Timeout)
		order := audit.NewFIFOMatcher(func() bool { return c.caughtUp })
		for _, step := range c.script {
			switch link.Run.At += 10 * time.Millisecond; step {
			case 's':
				link.Begin(0)
				order.Sent()
			case 'r':
				if r := order.Claim(link); r != nil {
					link.Succeed(r)
				}
			case 'x':
				order.Expired(link)
				link.End(link.Oldest().ID)
			default:
				for range 10 {
					link.Run.At += 100 * time.Millisecond
					audit.Tick()
				}
			}
		}
		if link.Counters[Surplus] != c.surplus || link.Counters[Missing] != c.missing {
			t.Errorf("%s: %d surplus and %d missing", name, link.Counters[Surplus], link.Counters[Missing])
		}
	}
}

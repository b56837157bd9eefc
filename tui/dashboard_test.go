package tui

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/lipgloss"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/tui/internal/draw"
)

func themeFor(environment map[string]string) *draw.Theme {
	return draw.NewTheme(func(name string) string { return environment[name] })
}

func TestTheKnobsAndAllThreePanelsFit80By24(t *testing.T) {
	play(t, scene{rate: 1000}, func(r rig) {
		r.wait(10)
		r.expect("http://127.0.0.1:8080/old", "running 0:10", "wanted", "actual",
			"u users 10 10", "s spawn rate max", "c connections 10 10", "p pipeline 1", "r rate ◂ 1,000/s ▸ 1,000/s",
			"throughput", "achieved 1,000/s", "wanted 1,000/s", "errors 0/s", "1.2k┤",
			"latency", "last 3s", "p50 10.", "p90", "p99 ", "p99.9", "ms┤", "-5s", "now",
			"knee itself", "goroutines 17", "threads 9", "cpu 20%", "memory 24 MB", "open files 31", "1,024 files", "0–50M",
			"Nothing holds the load back", "q quit")
	})
}

func TestEveryViewFitsEverySize(t *testing.T) {
	sizes := [][2]int{{1, 1}, {2, 2}, {3, 60}, {200, 1}, {200, 3}, {20, 5}, {43, 17}, {44, 16}, {44, 17}, {60, 14},
		{79, 23}, {80, 24}, {100, 28}, {116, 34}, {120, 40}, {170, 34}, {200, 60}}
	fit := func(r rig) {
		for _, size := range sizes {
			r.resize(size[0], size[1])
			for i := range 2 * len(r.views()) {
				r.keys(tea.KeyTab)
				r.overlay, r.zoom, r.scroll = overlay(i+1)%3, zoom(i)%zooms, i
				if width, height := lipgloss.Size(r.View()); width > size[0] || height != size[1] {
					r.Fatalf("%s takes %dx%d of %v:\n%s", r.viewAt(0).name, width, height, size, r.View())
				}
				r.overlay = noOverlay
				r.expectNo("NaN", "Inf", "\x1b", "%!")
			}
		}
	}
	for _, paired := range []bool{false, true} {
		play(t, scene{paired: paired, rate: 2500, objective: "p90<20ms", dress: everything}, func(r rig) {
			fit(r)
			r.climb()
			r.model.change(func() { r.model.hanging = true })
			r.wait(4)
			fit(r)
		})
	}
}

func TestSmallTerminalsKeepWhatMattersMost(t *testing.T) {
	play(t, scene{rate: 1000}, func(r rig) {
		r.wait(4)
		r.resize(60, 14)
		r.expect("r=1,000/s", "latency", "p99", "q quit")
		r.expectNo("goroutines")
		r.resize(30, 12)
		r.expect("errors 0%", "last 3s")
		r.resize(20, 5)
		r.expect("r=1,000/s", "p99", "q quit")
		r.resize(0, 0) // a terminal that does not know its size
		r.expect("goroutines", "throughput", "latency")
	})
}

func TestALargeTerminalShowsMore(t *testing.T) {
	play(t, scene{rate: 2500}, func(r rig) {
		r.wait(4)
		r.resize(200, 60)
		r.expect("whole run", "curve latency by throughput", "histogram whole run", "operations", "due 10,000", "2,000 HTTP 503")
	})
}

func TestTerminalsOfLesserAbility(t *testing.T) {
	sequences := regexp.MustCompile(`\x1b\[([\d;]*)m`)
	for name, c := range map[string]struct {
		environment map[string]string
		codes       string
		ascii       bool
	}{
		"16 colours": {map[string]string{"TERM": "xterm"}, `^((1|2|7|[39]\d);?)*$`, false},
		"NO_COLOR":   {map[string]string{"TERM": "xterm-256color", "NO_COLOR": "1"}, `^([127];?)*$`, false},
		"C locale":   {map[string]string{"TERM": "xterm-256color", "LANG": "C"}, `.*`, true},
		"console":    {map[string]string{"TERM": "linux", "LANG": "C.UTF-8"}, `^((1|2|7|[39]\d);?)*$`, true},
	} {
		play(t, scene{rate: 250, objective: "p99<50ms"}, func(r rig) {
			r.Theme = themeFor(c.environment)
			r.resize(200, 60)
			r.climb()
			var screens string
			for range r.views() {
				screens += r.View()
				r.keys(tea.KeyTab)
			}
			r.typed("?")
			screens += r.View()
			allowed := regexp.MustCompile(c.codes)
			for _, match := range sequences.FindAllStringSubmatch(screens, -1) {
				if !allowed.MatchString(match[1]) {
					r.Fatalf("%s: the screen has %q", name, match[0])
				}
			}
			if beyond := strings.ContainsFunc(screens, func(r rune) bool { return r > unicode.MaxASCII }); beyond == c.ascii {
				r.Errorf("%s: glyphs beyond ASCII: %v", name, beyond)
			}
			if c.ascii && strings.Count(screens, "?") > len(r.views())+2 { // each has the help key
				r.Errorf("%s: a glyph has no stand-in:\n%s", name, screens)
			}
		})
	}
}

// bubbletea sends each line that has changed.
func TestOutputSuitsSSH(t *testing.T) {
	play(t, scene{rate: 1800, objective: "p99<50ms", dress: everything}, func(r rig) {
		r.Theme = themeFor(map[string]string{"TERM": "xterm-256color"})
		r.resize(120, 40)
		r.wait(80)
		for _, view := range r.views() {
			r.open(view.name)
			const seconds = 5
			sent, before := 0, strings.Split(r.View(), "\n")
			for range seconds * time.Second / refreshEvery {
				r.refreshOnce()
				for i, line := range strings.Split(r.View(), "\n") {
					sent, before[i] = sent+pick(line == before[i], 1, len(line)+5), line
				}
			}
			if sent/seconds >= 20_000 {
				r.Errorf("%s sends %d bytes a second", view.name, sent/seconds)
			}
		}
	})
}

func TestTimeOutsAreNeverANumber(t *testing.T) {
	play(t, scene{rate: 100, objective: "p99<50ms"}, func(r rig) {
		r.resize(120, 40)
		r.model.change(func() { r.model.hanging = true })
		r.wait(5)
		r.expect("p50 no reply", "p99.9 no reply", "timed out ×××", "✗ fail now")
		for _, view := range []string{"curve", "histogram", "tables"} {
			r.open(view)
			r.expect("timed out")
			r.expectNo("9,223", "0 µs")
		}
	})
}

func TestTheWindowFollowsAChangeThatTheWholeRunHides(t *testing.T) {
	play(t, scene{rate: 100}, func(r rig) {
		r.resize(120, 40)
		r.wait(200)
		r.typed("r2k\n")
		r.wait(4)
		if !regexp.MustCompile(`last 3s.*whole run.*\n.*p50 +\d[^0]\S* ms +10 ms`).MatchString(r.View()) {
			r.Errorf("the recent p50 is not beside the whole run's:\n%s", r.View())
		}
		r.expect("▲r2k")
	})
}

func TestTheStatusSaysWhatSetsThePace(t *testing.T) {
	play(t, scene{}, func(r rig) {
		r.wait(3)
		r.expect("users and latency set the pace")
		r.typed("u20\n")
		r.expect("Measuring")
		r.wait(3)
		r.expect("users and latency set the pace")
		r.typed("u40\n")
		r.wait(3)
		r.expect("Past the knee: 40 users get 2,000/s, and 20 already got 2,000/s.")
		r.typed("r3k\n")
		r.wait(3)
		r.expect("Limited by the target", "◂ 3,000/s ▸ 2,000/s", "3,000 × HTTP 503")
	})
}

func TestTheStatusIsNotCalmWhenAllIsNotWell(t *testing.T) {
	play(t, scene{rate: 100, objective: "p99<5ms"}, func(r rig) {
		r.wait(3)
		r.expect("The wanted rate is reached, but the objective is missed.")
	})
	play(t, scene{dress: func(now *engine.Snapshot) { now.Targets[0].Total = stats.Stats{} }}, func(r rig) {
		r.wait(9)
		r.expect("No reply for 9s, with 5 in flight.")
	})
}

func TestWarningsShowAtTheStartAndAreCutAtASentence(t *testing.T) {
	warning := "There are too few files. " + strings.Repeat("And so on ", 40)
	play(t, scene{rate: 20, options: Options{Warnings: []string{warning}}}, func(r rig) {
		r.resize(80, 20)
		r.wait(2)
		r.expect("warning There are too few files. … status")
		r.wait(20)
		r.expectNo("too few files")
	})
}

func TestAStatusThatIsCutShortCanBeReadWhole(t *testing.T) {
	note := func(now *engine.Snapshot) {
		now.Targets[0].Advice = []string{strings.Repeat("and so on ", 30) + "to the end"}
	}
	play(t, scene{rate: 1000, objective: "p50<1s,p75<1s,p90<1s,p95<1s,p99.9<2s,max<3s,mean<1s,errors<1%,rate>=10,p99<1ms", dress: note}, func(r rig) {
		r.wait(5)
		r.expect("whole run · p99<1ms", "i read more")
		r.expectNo("to the end")
		r.typed("i")
		r.expect("rate>=10", "the end")
		r.expectNo("… │")
		r.typed("i")
		r.expectNo("esc close")
		r.resize(200, 50)
		r.expectNo("read more")
	})
}

func TestAPauseLeavesThePipelineOfSessionsWithoutALimit(t *testing.T) {
	play(t, scene{rate: 100, dress: func(now *engine.Snapshot) { now.Targets[0].Sessions = true }}, func(r rig) {
		r.keys(tea.KeySpace)
		r.wait(1)
		r.expect("paused", "pipeline no limit")
	})
}

func TestTheFirstSecondHasItsBytes(t *testing.T) {
	play(t, scene{rate: 1000}, func(r rig) {
		r.resize(120, 40)
		r.refreshOnce()
		r.expect("sent 62.5 KB/s 62.5 KB/s")
	})
}

func TestZoomReachesBackToTheStart(t *testing.T) {
	play(t, scene{rate: 20}, func(r rig) {
		r.wait(100)
		r.typed("u50\n")
		r.wait(300)
		r.expectNo("▲u50")
		r.typed("zz")
		r.expect("▲u50", "-5m")
	})
}

func TestTheCurveMarksTheObjectiveTheBestStepAndThePresent(t *testing.T) {
	play(t, scene{rate: 250, objective: "p99<40ms"}, func(r rig) {
		r.resize(120, 40)
		r.open("curve")
		r.expect("Each load that has settled", "settling")
		r.climb()
		r.typed("r1k\n")
		r.wait(3)
		r.expect("p99 < 40 ms", "◆ 8 r1.7k u10 1,700/s", "◉ 9 r1k u10 1,000/s", "7 r2.2k u10 2,000/s", "9.09% 0:08 ✗ p99 454 ms, errors 9.09%")
		if screen := r.View(); strings.Count(screen, "◆") != 3 || strings.Count(screen, "◉") != 3 { // key, point and row
			r.Errorf("the marks are missing:\n%s", screen)
		}
	})
}

func TestFindShowsItsProgressAndItsAnswer(t *testing.T) {
	play(t, scene{rate: 100, objective: "p99<50ms"}, func(r rig) {
		r.typed("f")
		r.wait(2)
		r.expect("● searching", "f end search")
		for i := 0; r.state.Searching() && i < 300; i++ {
			r.wait(1)
		}
		r.expect("● running", "knee "+r.state.Search.Text[:30])
		r.wait(4)
		r.expect("Running at the load that the search found")
		r.typed("ff")
		r.wait(2)
		r.expectNo("● searching")
	})
}

func TestARampShowsUntilItsKnobIsTouched(t *testing.T) {
	climb := ramp.Ramp{{Name: "climb", Duration: time.Minute, Moves: []ramp.KnobChange{{Knob: engine.Rate, From: 100, To: 700}}}}
	play(t, scene{rate: 100, config: session.Config{Ramp: climb}}, func(r rig) {
		r.wait(30)
		r.expect("0:30 of 1:00 · climb · moves rate")
		r.keys(tea.KeyRight)
		r.expectNo("moves rate")
	})
}

func TestTwoTargetsShowWhatTheSecondAdds(t *testing.T) {
	play(t, scene{paired: true, rate: 20, config: session.Config{Targets: []session.TargetConfig{{}, {Label: "new"}}, About: session.About{PerMinute: true}}, dress: everything}, func(r rig) {
		r.wait(5)
		r.expect("new adds", "p90 10 ms 12 ms +2 ms ±5%", "achieved 1,200/min 1,200/min", "threads 30 35")
	})
}

func TestTargetsInTurnAreComparedOverTheirTurns(t *testing.T) {
	var first engine.TargetSnapshot
	inTurn := func(now *engine.Snapshot) {
		if now.Age <= 5*time.Second {
			first, now.Targets[1] = now.Targets[0], engine.TargetSnapshot{URL: now.Targets[1].URL, Resting: true}
			return
		}
		first.Actual, first.Resting = engine.Actual{}, true
		if now.Targets[0] = first; now.Age <= 8*time.Second {
			now.Targets[1] = engine.TargetSnapshot{URL: now.Targets[1].URL, Resting: true}
		}
	}
	play(t, scene{paired: true, rate: 20, dress: inTurn, config: session.Config{Targets: []session.TargetConfig{{Label: "direct"}, {Label: "sidecar"}}, About: session.About{InTurns: true}}}, func(r rig) {
		r.wait(4)
		r.expect("direct sidecar", "sidecar Its turn is next.", "wanted 20/s –")
		r.wait(3)
		r.expect("○ warming up", "sidecar Warming up for its turn", "achieved 20/s 0/s")
		r.wait(7)
		r.expect("direct It rests during the other's turn.", "whole turn", "p90 10 ms 12 ms +2 ms", "u users 10 – 10")
		if r.expectNo("find knee"); r.run.Find(engine.Rate) == nil {
			r.Error("a search began, in which one target gets no load")
		}
	})
}

func TestWithoutColourLinesEndInTheirTargetsInitial(t *testing.T) {
	play(t, scene{paired: true, rate: 20, config: session.Config{Targets: []session.TargetConfig{{Label: "Ω"}, {Label: "Ψ"}}}}, func(r rig) {
		r.resize(120, 50)
		r.wait(5)
		signed := regexp.MustCompile(`[⠁-⣿][ΩΨ]`)
		if !signed.MatchString(r.View()) {
			r.Errorf("no line is signed:\n%s", r.View())
		}
	})
}

func TestATableDropsItsSpareColumnsFirst(t *testing.T) {
	play(t, scene{rate: 20}, func(r rig) {
		r.wait(2)
		r.open("tables")
		heads := func() string {
			return strings.Join(regexp.MustCompile(`p\d\S*|max|errors`).FindAllString(r.View()[strings.Index(r.View(), "operations"):], 6), " ")
		}
		if r.resize(200, 30); heads() != "p50 p90 p99 p99.9 max errors" {
			r.Errorf("a wide table has %s", heads())
		}
		if r.resize(72, 30); !strings.HasPrefix(heads(), "p50 p99 errors") {
			r.Errorf("a narrow table has %s", heads())
		}
	})
}

func TestWhatProtocolsAddIsShown(t *testing.T) {
	play(t, scene{rate: 1000, dress: everything}, func(r rig) {
		r.resize(120, 50)
		r.wait(17)
		r.expect("hits 75%", "received 0.977 MB/s", "sent 62.5 KB/s", "target pid:7", "memory no data", "10.0.0.2:7000 hot 3,000/s 60%")
		r.open("tables")
		r.expect("GET / 17,000 1,000/s", "HTTP 200", "connect 1 300 µs", "TLS 1 4 ms", "least 41", "mean 50", "most 59", "misses 17,000")
		r.open("fleet")
		r.expect("vm1 1,000/s", "50%", "lost 0:12 ago", "1 of 2 agents lost: vm2")
	})
}

func TestDeadShardsDoNotMakeTheOthersHotOrSlow(t *testing.T) {
	failover := func(now *engine.Snapshot) {
		target, dead := &now.Targets[0], stats.Stats{Requests: stats.Requests{Due: 5, OK: 5}}
		target.Endpoints = []engine.Row{{Name: "a:1", Stats: target.Total}, {Name: "b:1", Stats: dead}, {Name: "c:1", Stats: dead, Retired: true}, {Name: "d:1", Stats: target.Total}}
	}
	play(t, scene{rate: 1000, dress: failover}, func(r rig) {
		r.resize(120, 50)
		r.wait(17)
		r.expect("a:1 1,000/s", "b:1 silent 0/s", "c:1 retired 0/s", "d:1 1,000/s")
	})
}

func TestFanOutCountsDeliveries(t *testing.T) {
	fanOut := func(now *engine.Snapshot) {
		target := &now.Targets[0]
		sent := target.Total.Requests.Due
		target.FanOut, target.Total.Deliveries = true, stats.Deliveries{Expected: 100 * sent, Received: 99 * sent, Lost: sent}
		settled := &target.Steps[0].Settled
		settled.Deliveries.Received = 99 * settled.Requests.Due
	}
	play(t, scene{rate: 20, dress: fanOut}, func(r rig) {
		r.wait(5)
		r.expect("deliveries per second", "outbound 1,980/s", "inbound 20/s", "lost 20/s", "received 20 KB/s")
		r.open("curve")
		r.expect("latency by deliveries", "delivered", "u10 1,980/s")
	})
}

func TestAPrefillHasAProgressBar(t *testing.T) {
	prefill := func(now *engine.Snapshot) {
		if now.Phase != engine.Done {
			now.Phase, now.Progress = engine.Preparing, stats.Progress{Task: "prefill", Done: 424_849, Total: 1_699_396}
		}
	}
	play(t, scene{dress: prefill}, func(r rig) {
		r.expect("preparing", "prefill", "━─", "25% 424,849 of 1,699,396")
	})
}

func TestHoldingChartsTheOpeningOfConnections(t *testing.T) {
	hold := func(now *engine.Snapshot) {
		target := &now.Targets[0]
		target.ListenOnly, target.Total, target.Steps = true, stats.Stats{}, nil
		target.Connections.Opened = int64(now.Age / (10 * time.Millisecond))
		target.Connections.Handshake.Record(3 * time.Millisecond)
	}
	play(t, scene{dress: hold}, func(r rig) {
		r.wait(5)
		r.expect("connections opened per second", "opening 100/s", "handshakes", "whole handshake 1 3 ms", "Holding the connections open")
	})
}

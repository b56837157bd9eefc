package table_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/table"
	"github.com/knee/knee/presets/plan"
)

const length = 5 * time.Second

// start makes a table of workers by users. Each worker serves 20 requests a second.
func start(t *testing.T, started *[]int) (*table.Runner, *report.Report) {
	asked := plan.Table{Repeats: 2, Dimensions: []session.Dimension{
		{Name: "workers", Values: []string{"1", "2"}}, {Name: "users", Values: []string{"1", "2", "8"}},
	}}
	objective, err := search.ParseObjective("p99<150ms")
	if err != nil {
		t.Fatal(err)
	}
	result := report.NewTable(report.About{}, asked)
	return table.Start(table.Config{
		Report: result, Schedule: table.NewSchedule(slices.Repeat([]table.CellEstimate{{Length: length}}, 6), 2), Save: func(*report.Report) {},
		Start: func(_ context.Context, cell int) (*session.Session, func(session.State) *report.Report, error) {
			*started = append(*started, cell)
			workers, _ := strconv.Atoi(result.Cells[cell].Values["workers"])
			users, _ := strconv.Atoi(result.Cells[cell].Values["users"])
			config := engine.Config{
				Workloads: []protocol.Workload{sim.Queue(workers, func() time.Duration { return 50 * time.Millisecond })},
				Load:      engine.DefaultLoad().With(engine.Users, float64(users)), Duration: length, Driver: new(sim.Machine).Driver(), Threads: 1,
			}
			controller, err := engine.Start(config)
			if err != nil {
				return nil, nil, err
			}
			return session.Start(controller, session.Config{Engine: config, Objective: objective}),
				func(state session.State) *report.Report { return report.New(state, report.About{}) }, nil
		},
	}), result
}

func TestEveryFormatHasTheTableAndItsBestCell(t *testing.T) {
	var result *report.Report
	synctest.Test(t, func(t *testing.T) {
		var started []int
		var run *table.Runner
		run, result = start(t, &started)
		if left := run.State().Table.Left; left != 12*length {
			t.Errorf("it is to take %s", left)
		}
		if <-run.Done(); !slices.Equal(started, []int{0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}) {
			t.Errorf("the cells ran in the order %v", started)
		}
	})
	dir := t.TempDir()
	files := report.Outputs{JSON: filepath.Join(dir, "json"), CSV: filepath.Join(dir, "csv"), HTML: filepath.Join(dir, "html"), Markdown: filepath.Join(dir, "md")}
	files.JUnit = filepath.Join(dir, "xml")
	if err := files.Write(result, nil); err != nil {
		t.Fatal(err)
	}
	saved, err := report.Open(files.JSON)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []struct {
		score           float64
		best, bestOfRow bool
	}{{20, false, true}, {20, false, false}, {20, false, false}, {20, false, false}, {40, true, true}, {40, false, false}} {
		if c := saved.Cells[i]; len(c.Runs) != 2 || *c.Score < 0.95*want.score || *c.Score > 1.05*want.score || c.Best != want.best || c.BestOfRow != want.bestOfRow {
			t.Errorf("%v: %d runs, score %v, best %t and %t; want %+v", c.Values, len(c.Runs), *c.Score, c.Best, c.BestOfRow, want)
		}
	}
	var summary bytes.Buffer
	if err := saved.WriteSummary(&summary, report.Style{}); err != nil || !strings.Contains(summary.String(), "with workers=2 users=2") || strings.Count(summary.String(), "missed") != 2 {
		t.Errorf("%v:\n%s", err, &summary)
	}
	for path, want := range map[string]string{files.CSV: "\n5,2,2,,2,", files.HTML: "edge-left", files.JUnit: "<skipped", files.Markdown: "| **best** |"} {
		if text, _ := os.ReadFile(path); !strings.Contains(string(text), want) {
			t.Errorf("no %q in %.2000s", want, text)
		}
	}
}

func TestAStoppedTableKeepsOnlyItsFinishedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, result := start(t, new([]int))
		time.Sleep(3 * length / 2)
		if err := run.Pause(true); err != nil || run.Set(session.Setting{Knob: engine.Users, Value: 5}) == nil {
			t.Errorf("it cannot be paused (%v), or it can be changed", err)
		}
		time.Sleep(time.Minute)
		if now := run.State().Table; now.Done != 1 || now.Left > 12*length {
			t.Errorf("after a pause: %+v", now)
		}
		_ = run.Pause(false)
		time.Sleep(length)
		if state := run.Stop(t.Context()); state.Table.Done != 2 || len(result.Cells[2].Runs) != 0 || result.Partial || result.Interrupted {
			t.Errorf("it ended with %+v", state.Table)
		}
	})
}

func TestCellsThatShareAPrefillFollowEachOther(t *testing.T) {
	small, large := table.CellEstimate{Length: time.Minute, Prefill: "small", KeepsPrefill: true}, table.CellEstimate{Length: time.Minute, Prefill: "large", KeepsPrefill: true}
	s := table.NewSchedule([]table.CellEstimate{small, large, small, large}, 2)
	if !slices.Equal(s.Order, []int{0, 2, 1, 3, 0, 2, 1, 3}) || s.String() != "8 runs (4 cells, 2 times each) will take about 8m, and 4 prefills" {
		t.Errorf("%v: %s", s.Order, s)
	}
}

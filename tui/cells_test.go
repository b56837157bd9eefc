package tui

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/session"
)

// inTable is a run that is the current one of a table.
type inTable struct {
	session.Run
	table *session.Table
}

func (r inTable) State() session.State {
	state := r.Run.State()
	state.Table = r.table
	return state
}

func TestTheHeatMapShowsTheBestCellAndTheObjectivesEdge(t *testing.T) {
	table := &session.Table{Repeats: 1, Measure: "throughput", Judged: true, Done: 4, Current: 4, Left: 90 * time.Second,
		Dimensions: []session.Dimension{{Name: "connections", Values: []string{"10", "100"}}, {Name: "pipeline", Values: []string{"1", "4", "16"}}}}
	for i, values := range session.Combinations(table.Dimensions) {
		table.Cells = append(table.Cells, session.Cell{Values: values, Runs: pick(i < 4, 1, 0), Score: float64(1000 * (i + 1)), Missed: pick(i == 2, 1, 0), Best: i == 3})
	}
	play(t, scene{}, func(r rig) {
		r.dashboard = newDashboard(inTable{r.run, table}, Options{}, r.Theme)
		r.resize(80, 24)
		r.wait(1)
		r.expect("pipeline across", "┃ ✗ 3k", "◆ 4k", "run 5 of 6", "about 1:30 left", "connections=100 pipeline=4")
		if r.typed("u5\n"); r.load().Users == 5 {
			r.Error("a table's knob was turned")
		}
		for width := 0; width < 210; width += 29 {
			for height := 1; height < 64; height += 7 {
				if r.resize(width, height); width > 0 && strings.Count(r.View(), "\n") != height-1 {
					r.Errorf("at %dx%d:\n%s", width, height, r.View())
				}
			}
		}
	})
}

func TestCellsOfDifferentUnitsEachShowTheirOwn(t *testing.T) {
	table := &session.Table{Repeats: 1, Measure: "capacity", Mixed: true, Dimensions: []session.Dimension{{Name: "by", Values: []string{"rate", "users"}}},
		Cells: []session.Cell{
			{Values: []string{"rate"}, Runs: 1, Measure: "capacity", Score: 400},
			{Values: []string{"users"}, Runs: 1, Measure: "capacity", Counts: "users", Score: 50},
		}}
	play(t, scene{}, func(r rig) {
		r.dashboard = newDashboard(inTable{r.run, table}, Options{}, r.Theme)
		r.resize(80, 24)
		r.wait(1)
		r.expect("by=rate 400/s", "by=users 50 users")
	})
}

func TestASmallScreenOffersDetachAndStartsZoomedIn(t *testing.T) {
	save := func(string, session.State) (string, error) { return "", nil }
	play(t, scene{rate: 500, options: Options{Detach: true, SavePreset: save}}, func(r rig) {
		r.wait(8)
		r.expect("d detach")
		if first := r.timeline(50).column(0); first > 2 {
			r.Errorf("the chart begins in column %d", first)
		}
	})
}

func TestThinkTimeAndTheObjectiveBeginSteps(t *testing.T) {
	play(t, scene{rate: 500}, func(r rig) {
		r.wait(2)
		r.typed("t1s..2s\n")
		r.wait(2)
		r.typed("op99<1ms\n")
		r.wait(2)
		if load := r.load(); load.Rate != 0 || load.ThinkMax != 2*time.Second || len(r.targets()[0].Steps) != 3 {
			r.Errorf("%+v in %d steps", load, len(r.targets()[0].Steps))
		}
		r.expect("✗ fail now")
	})
}

func TestABriefStepIsNotTheBest(t *testing.T) {
	play(t, scene{rate: 500}, func(r rig) {
		r.wait(3)
		r.typed("r600\n")
		r.wait(1)
		r.typed("r400\n")
		if r.wait(3); r.targets()[0].Best != 0 {
			r.Errorf("step %d is the best", r.targets()[0].Best)
		}
	})
}

func TestLongLabelsLeaveBothTargetsTheirFigures(t *testing.T) {
	labels := []session.TargetConfig{{Label: "orders-v1-stable"}, {Label: "orders-v2-canary"}}
	play(t, scene{paired: true, rate: 20, config: session.Config{Targets: labels}}, func(r rig) {
		r.wait(4)
		r.expect("v1-stab…", "v2-cana…", "adds", "● achieved 20/s 20/s")
	})
}

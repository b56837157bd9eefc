package report

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/presets/plan"
)

func TestJUnitHasACaseForEachTerm(t *testing.T) {
	objective, err := search.ParseObjective("p99<20ms,p50<5ms,rate>=1k")
	if err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*session.State){
		"run p99<20ms p50<5ms:failure rate>=1000:failure errors<1%":       func(*session.State) {},
		"run:error p99<20ms p50<5ms:failure rate>=1000:failure errors<1%": func(s *session.State) { s.Snapshot.Failure = "<b>]]>\x00\xff" },
		"run p99<20ms p50<5ms rate>=1000:failure errors<1%": func(s *session.State) {
			s.Search = &search.Result{By: engine.Rate, Objective: objective, Verdict: search.Found, Capacity: 50, Throughput: 50, Text: "Holds 50/s.", Trials: make([]search.Trial, 1)}
		},
	} {
		state := ended(answered(1000, 10*ms))
		state.Objective, state.Targets[0].Overall = objective, objective.Judge(search.WholeRun(state.Targets[0].TargetSnapshot))
		change(&state)
		var read struct {
			Cases []struct {
				Name   string                       `xml:"name,attr"`
				Inside []struct{ XMLName xml.Name } `xml:",any"`
			} `xml:"testsuite>testcase"`
		}
		if err := xml.Unmarshal([]byte(written(t, reportOf(state).writeJUnit)), &read); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, c := range read.Cases {
			got = append(got, strings.TrimSuffix(fmt.Sprint(c.Name, ":", c.Inside[0].XMLName.Local), ":system-out"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
		}
	}
}

func TestAFindThatEndsBeforeItHasAnObjectiveFails(t *testing.T) {
	state := ended(answered(1000, 10*ms))
	state.Search = &search.Result{By: engine.Rate, Verdict: search.None, Stopped: true, Required: true}
	run := reportOf(state)
	run.Settings.Find = true
	table := NewTable(About{}, plan.Table{Repeats: 1, Dimensions: []session.Dimension{{Name: "size", Values: []string{"1"}}}})
	if table.AddRun(0, run); !table.Table().Missed() {
		t.Error("the table has passed")
	}
	for _, r := range []*Report{run, table} {
		mustSay(t, written(t, r.writeJUnit), `failures="1"`)
	}
}

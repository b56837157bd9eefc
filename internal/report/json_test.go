package report

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/plan"
)

// The first release wrote these reports, and printed these figures for them. Every later one must open them: never rewrite them.
func TestFirstFormatStillOpens(t *testing.T) {
	for name, figures := range map[string][]string{
		"format-1":           {"Capacity Holds", "Steps", "threads"},
		"format-1-fleet":     {"2 ok", "local-6", "1.74 ms"},
		"format-1-grpc":      {"50 ok", "50/s of 50/s wanted", "49.2 ms"},
		"format-1-redis":     {"50 ok", "46/s of 50/s wanted", "90.4 ms"},
		"format-1-signalr":   {"200 of 200 expected", "20/s of 20/s wanted", "26.3 ms"},
		"format-1-websocket": {"400 of 400 expected", "17/s of 20/s wanted", "385 ms"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", name+".json")
			r, err := Open(path)
			if err != nil {
				t.Fatal(err)
			}
			mustSay(t, summaryOf(t, r), figures...)
			if _, err := plan.Build(r.Settings.Plan, option.Recorded{}); err != nil {
				t.Errorf("its run cannot be repeated: %v", err)
			}
			if err := (Outputs{CSV: Stdout, HTML: Stdout, Markdown: Stdout, JUnit: Stdout}).Write(r, io.Discard); err != nil {
				t.Errorf("it cannot be converted: %v", err)
			}
			if c := compared(t, 0.1, r, r); c.Failed() {
				t.Errorf("it is worse than itself: %s", c.Text)
			}
			// No field of it may be dropped or renamed.
			original, _ := os.ReadFile(path)
			var before, after any
			if json.Unmarshal(original, &before) != nil || json.Unmarshal([]byte(written(t, r.WriteJSON)), &after) != nil {
				t.Fatal("not JSON")
			}
			if !holds(after, before) {
				t.Error("writing it again loses something")
			}
		})
	}
}

// holds reports whether whole has everything that part has.
func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if kept, has := fields[name]; !has || !holds(kept, value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(items, part, holds)
	}
	return whole == part
}

func TestSettingsRepeatTheRun(t *testing.T) {
	settings := []plan.Setting{{Name: "bearer", Value: "${TOKEN}", Refs: true}}
	p := plan.Plan{
		Preset: "mine", Protocol: "http", Find: true, Demo: true, Settings: settings,
		Targets: []plan.TargetSpec{{URL: "${URL}", Refs: true, Settings: settings}}, Mix: []plan.Request{{Name: "read", Weight: 9, Settings: settings}},
	}
	r, err := parse([]byte(written(t, New(ended(), About{Plan: p}).WriteJSON)))
	if err != nil || !reflect.DeepEqual(r.Settings.Plan, p) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestUnreadableFiles(t *testing.T) {
	whole := written(t, reportOf(ended(answered(10, ms))).WriteJSON)
	for content, want := range map[string]string{
		"":                                   "empty",
		whole[:len(whole)/2]:                 "cut short",
		"<html>":                             "not a knee report",
		`{"ALL STATS": {}}`:                  "not a knee report",
		`{"targets": "new", "format": 2}`:    "upgrade knee",
		`{"format": 1, "targets": [{}, 12]}`: "damaged",
		`{"format": 1}`:                      "damaged",
	} {
		if _, err := parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: %v, want %q", content, err, want)
		}
	}
	if _, err := parse([]byte("\ufeff" + whole)); err != nil {
		t.Errorf("with a byte order mark: %v", err)
	}
}

func TestOtherToolsResults(t *testing.T) {
	r := reportOf(ended(withTimeouts(answered(1000, 2*ms), 5)), "duration", "10s")
	var fortio fortioResult
	if err := json.Unmarshal([]byte(written(t, r.writeFortio)), &fortio); err != nil {
		t.Fatal(err)
	}
	if h := fortio.DurationHistogram; h.Percentiles[2] != (fortioPercentile{90, 0.002}) || h.Count != 1000 || fortio.RetCodes["-1"] != 5 ||
		fortio.RequestedQPS != "100" || fortio.ActualQPS != 100 || fortio.RequestedDuration != "10s" || fortio.ActualDuration != 10*time.Second {
		t.Errorf("Fortio's result: %+v", fortio)
	}
	mustSay(t, written(t, r.writeMemtier), `"Totals": { "Count": 1000, "Ops/sec": 100,`, `"p99.00": 2`, `"p99.90": null`)
	r.Targets[0].Operations = []Row{{Name: "MGET"}, {Name: "GET"}, {Name: "SETEX"}}
	mustSay(t, written(t, r.writeMemtier), `"Mgets": {`, `"Gets": {`)
}

// FuzzOpen checks that whatever opens can also be shown in every way.
func FuzzOpen(f *testing.F) {
	f.Add([]byte(written(f, reportOf(ended(answered(3, ms), answered(3, ms))).WriteJSON)))
	f.Add([]byte(`{"format":1,"search":{},"difference":{},"agents":[{}],"published":[{}],"targets":[{"seconds":1,"steps":[{"settled":true},{"settled":true}],"series":[{}],"watched":[{"values":[1,2]}],"operations":[{},{}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parse(data)
		if err != nil {
			return
		}
		text := summaryOf(t, r) + r.Headline() + written(t, r.writeCSV) + written(t, func(w io.Writer) error { return compared(t, 0, r, r).Write(w, Style{Width: 40}) })
		if strings.Contains(text, "\x1b") {
			t.Errorf("an escape sequence is in %q", text)
		}
		for _, write := range []func(io.Writer) error{r.writeHTML, r.writeMemtier, r.writeFortio} {
			_ = write(io.Discard) // an absurd figure may be refused, but must not panic
		}
	})
}

func TestLongestRunIsAFewMegabytes(t *testing.T) {
	total := answered(1000, ms)
	for latency := time.Microsecond; latency < time.Hour; latency += latency / 200 {
		total.Add(answered(1, latency))
	}
	state := ended(total, total)
	for i := range state.Targets {
		target := &state.Targets[i]
		target.Steps, target.History = slices.Repeat(target.Steps, 200), slices.Repeat(target.History, 1200)
	}
	if size := len(written(t, reportOf(state).WriteJSON)); size > 3<<20 {
		t.Errorf("%d bytes", size)
	}
}

package ramp

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
)

func mustParse(t testing.TB, text string) Ramp {
	t.Helper()
	r, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"rate=1k..50k/2m":                          "rate=1000..50000/2m",
		"rate=60/m..600/m/90":                      "rate=1..10/1m30s",
		"pipeline=1,2,4/10s":                       "pipeline=1/10s; pipeline=2/10s; pipeline=4/10s",
		"u=100..350+100/1s":                        "users=100/1s; users=200/1s; users=300/1s; users=350/1s",
		"connections=8..2x2/1s":                    "connections=8/1s; connections=4/1s; connections=2/1s",
		"users=5 rate=1,2/1s":                      "users=5 rate=1/1s; users=5 rate=2/1s",
		"users=1,2 connections=3,4/1s":             "users=1 connections=3/1s; users=2 connections=4/1s",
		"up hill: rate=1..5 users=5/3s; rest: /1m": "up hill: rate=1..5 users=5/3s; rest:/1m",
	} {
		if got := mustParse(t, text).String(); got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
	for text, fix := range map[string]string{
		"rate=1k..5k":             "time",
		"rate=1k..5k/s":           "time",
		"rate=1k..5k/0s":          "100ms",
		"speed=1..2/1s":           "not a knob",
		"rate 5/1s":               "KNOB=VALUES",
		"rate=0,100/1s":           "as fast as possible",
		"rate=0..100+50/1s":       "as fast as possible",
		"pipeline=0..4/1s":        "at least 1",
		"users=1..1M+1/1s":        "at most",
		"users=1..9+0/1s":         "at most",
		"users=0..9x2/1s":         "above 0",
		"users=1 users=2/1s":      "twice",
		"users=1..5 rate=1,2/1s":  "slope",
		"users=1,2 rate=1,2,3/1s": "same number",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q: got %v, want an error with %q", text, err, fix)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("up: rate=1k..5k users=50/30s; pipeline=1,2/1s; c=1..64x2 u=1..7+1/5")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse(text)
		if err != nil {
			return
		}
		if again := mustParse(t, r.String()); !reflect.DeepEqual(again, r) {
			t.Errorf("%q became %q", r, again)
		}
		if _, stage, holds := r.At(engine.DefaultLoad(), r.Duration()/2); stage >= len(r) || holds <= 0 {
			t.Errorf("halfway through %q: stage %d, for %v", r, stage, holds)
		}
	})
}

func TestASlopeAsksForTheAreaUnderIt(t *testing.T) {
	r := mustParse(t, "rate=0..1000/10s; rate=1000..0/2550ms")
	var requests float64
	for elapsed := time.Duration(0); elapsed < r.Duration(); {
		load, _, holds := r.At(engine.DefaultLoad(), elapsed)
		requests += load.Rate * holds.Seconds()
		elapsed += holds
	}
	if want := 5000 + 1275.0; requests < want-0.01 || requests > want+0.01 {
		t.Errorf("got %v requests, want %v", requests, want)
	}
	if end, stage, _ := r.At(engine.DefaultLoad(), time.Hour); end.Rate != 1 || stage != 2 {
		t.Errorf("it ends at rate %v in stage %d; 0 would turn the limit off", end.Rate, stage)
	}
}

func TestARampIsCheckedBeforeTheRun(t *testing.T) {
	base := engine.DefaultLoad().With(engine.Users, 5)
	for text, fix := range map[string]string{"rate=1..101/1s": "", "connections=9..0/1s": "need a connection"} {
		if err := mustParse(t, text).Validate(base, 100); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q: got %v, want an error with %q", text, err, fix)
		}
	}
	if err := mustParse(t, "rate=0..100/1s").Validate(base, 100); err != nil {
		t.Error(err)
	}
}

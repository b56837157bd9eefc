package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
)

func TestEachCauseKeepsAFewSamples(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		server := &sim.Server{Unordered: true, Operations: []string{"browse", "order"}, Serve: func(sim.Request) sim.Reply {
			served++
			return sim.Reply{After: 5 * ms, Cause: map[int]string{1: "busy", 2: "busy", 3: "broken"}[served%10], Hang: served == 500}
		}}
		refused := false
		server.Accept = func(time.Duration, protocol.ConnSlot) (err error) {
			if !refused {
				refused, err = true, errors.New("refused")
			}
			return err
		}
		got := map[string]int{}
		target := r.run(engine.Config{Load: load(knobs{engine.Users: 20}), Requests: 1000, Timeout: time.Second}, server)
		for _, sample := range target.FailureSamples {
			got[sample.Cause]++
			want := fmt.Sprint(true, "browse", map[string]time.Duration{"busy": 5 * ms, "broken": 5 * ms, protocol.CauseTimedOut: time.Second}[sample.Cause])
			if sample.Cause != "refused" {
				same(r, sample.Cause, fmt.Sprint(sample.User >= 1 && sample.User <= 20, sample.Operation, sample.After), want)
			}
		}
		if want := map[string]int{"busy": 3, "broken": 3, protocol.CauseTimedOut: 1, "refused": 1}; !maps.Equal(got, want) {
			r.Errorf("samples %v, want %v", got, want)
		}
	})
}

func TestEndlessCausesKeepFewSamples(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		server := &sim.Server{Serve: func(sim.Request) sim.Reply {
			served++
			return sim.Reply{After: 10 * ms, Cause: fmt.Sprint("error ", served%500)}
		}}
		if n := len(r.run(engine.Config{Load: load(knobs{engine.Users: 5}), Requests: 2000}, server).FailureSamples); n != 100 {
			r.Errorf("%d samples", n)
		}
	})
}

func TestADialForARequestKeepsItsTranscript(t *testing.T) {
	onShards(t, func(r *rig) {
		server := sim.Constant(ms)
		server.ConnectionPerRequest = true
		server.Accept = func(at time.Duration, _ protocol.ConnSlot) error {
			if at < time.Second {
				return nil
			}
			return &protocol.TranscribedError{Err: errors.New("refused"), Transcribe: func() (t protocol.Transcript) {
				t.Reply.Body = []byte("the proxy is full")
				return t
			}}
		}
		samples := r.run(engine.Config{Load: load(knobs{engine.Rate: 20}), Duration: 2 * time.Second}, server).FailureSamples
		same(r, "samples", len(samples), 3)
		for _, sample := range samples {
			same(r, "reply", strings.TrimSpace(sample.Reply), "the proxy is full")
		}
	})
}

package fleet

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/presets/plan"
)

func TestAnotherVersionIsRefused(t *testing.T) {
	nats, err := embed()
	testrig.Check(t, err)
	defer nats.Shutdown()
	t.Setenv("NATS_TOKEN", nats.token)
	bus := NATSConfig{URL: nats.ClientURL(), Fleet: defaultFleet}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- (&Agent{Name: "old", Version: "v1.0.0", Log: io.Discard}).Serve(ctx, bus) }()

	fleet := New(Config{NATS: bus, Agents: 1, Version: "v2.0.0"}, Job{Plan: plan.Plan{Targets: make([]plan.TargetSpec, 1)}})
	err = fleet.Prepare(ctx)
	fleet.Halt()
	if want := "agent old is knee v1.0.0 and the controller is knee v2.0.0"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	cancel()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestALoginInTheURLStaysOutOfErrors(t *testing.T) {
	for _, url := range []string{"nats://hunter2@127.0.0.1:99999", "nats://me:hunter2@127.0.0.1:bad", "me:hunter2@127.0.0.1:99999"} {
		if _, err := (NATSConfig{URL: url}).connect(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

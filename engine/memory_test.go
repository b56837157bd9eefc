package engine_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
)

// heavy is a workload whose connections each hold a megabyte.
type heavy struct{ *sim.Server }

func (h heavy) Describe() protocol.Description {
	d := h.Server.Describe()
	d.RequestBytes = 1 << 20
	return d
}

func TestALoadThatCannotFitIsRefused(t *testing.T) {
	onOneShard(t, func(r *rig) {
		refused := func(err error) bool { return err != nil && strings.Contains(err.Error(), "of memory") }
		config := engine.Config{Workloads: []protocol.Workload{heavy{sim.Constant(ms)}}, Load: load(knobs{engine.Users: 200}), Memory: 100 << 20}
		_, err := engine.Start(config)
		same(r, "refused at the start", refused(err), true)
		config.Load, config.Later = load(knobs{engine.Users: 10}), []engine.Load{config.Load}
		_, err = engine.Start(config)
		same(r, "a ramp to it is refused at the start", refused(err), true)
		config.Load, config.Later = load(knobs{engine.Users: 10, engine.Connections: 200}), nil
		r.start(config)
		same(r, "refused live", refused(r.SetLoad(load(knobs{engine.Users: 200}))), true)
		same(r, "users alone are refused", refused(r.SetLoad(load(knobs{engine.Users: 1e7, engine.Connections: 1}))), true)
	})
}

func TestGrowthStopsAtHalfOfTheMemory(t *testing.T) {
	onOneShard(t, func(r *rig) {
		server := sim.Constant(time.Hour)
		config := engine.Config{
			Workloads: []protocol.Workload{heavy{server}}, Load: load(knobs{engine.Rate: 100}),
			Memory: 100 << 20, MaxUsers: 5000, Threads: 1, Driver: r.machine.Driver(),
		}
		local := &watched{Backend: engine.NewLocalBackend(config, backend.Placement{Share: backend.Whole, Epoch: time.Now()})}
		run, err := engine.Coordinate(config, local)
		same(r, "error", err, nil)
		time.Sleep(5 * time.Second)
		same(r, "connections", server.Open(), 49)
		run.Stop(r.Context())
		same(r, "bound by memory", local.state.MemoryBound, true)
	})
}

// watched keeps the state that a backend last reported.
type watched struct {
	backend.Backend
	state backend.State
}

func (w *watched) Collect() backend.Collected {
	collected := w.Backend.Collect()
	w.state = collected.Targets[0].State
	return collected
}

func TestAShardThatCannotHaveItsDriverTakesTheFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int32
		r, fallback := &rig{T: t}, sim.Machine{}.Driver()
		scarce := driver.Kind{Name: "scarce", Simulated: true, Fallback: &fallback, New: func() (driver.Driver, error) {
			if made.Add(1) > 1 {
				return nil, errors.New("cannot allocate memory")
			}
			return fallback.New()
		}}
		var err error
		r.Controller, err = engine.Start(engine.Config{
			Workloads: []protocol.Workload{sim.Constant(ms)}, Load: engine.DefaultLoad(), Requests: 100, Threads: 3, Driver: scarce,
		})
		same(r, "error", err, nil)
		end := r.finish()
		same(r, "ok", end.Targets[0].Total.Requests.OK, 100)
		same(r, "driver", end.Generator.Driver, "scarce and simulated")
	})
}

//go:build linux

package websocket

import (
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

const serveVariable = "KNEE_TEST_SERVE"

// TestMain lets the test program be the built-in target, which spares building knee.
func TestMain(m *testing.M) {
	config := serve.DefaultConfig()
	if _, err := fmt.Sscan(os.Getenv(serveVariable), &config.Port, &config.TLS); err != nil {
		os.Exit(m.Run())
	}
	if _, err := serve.Start(config); err != nil {
		log.Fatal(err)
	}
	select {}
}

// leastMemory looks several times: what is allocated during a collection survives it.
func leastMemory() int64 {
	least := int64(math.MaxInt64)
	for range 10 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		least = min(least, int64(memory.HeapAlloc+memory.StackInuse))
	}
	return least
}

// The server is another process, and no other test runs meanwhile, so what the
// heap and the stacks gain is the connections'.
func TestMemoryOfABusyConnection(t *testing.T) {
	// A step's connections may hold several times what the runtime's own memory wanders by.
	for scheme, allowed := range map[string]struct{ step, bytes int }{"ws": {800, 2 << 10}, "wss": {200, 20 << 10}} {
		step, limit := allowed.step, int64(allowed.bytes)
		port := testrig.Port(t)
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %t", serveVariable, port, scheme == "wss"))
		server := testrig.Start(t, cmd)
		server.WaitListening(testrig.Addr(port))
		w := loadtest.Workload(t, Protocol, scheme+"://"+testrig.Addr(port)+"/ws", "insecure", "true")
		run := loadtest.Start(t, w, engine.Config{Threads: 1, Load: loadtest.Closed(1, 1)})
		held := func(connections int) int64 {
			_ = run.SetLoad(loadtest.Closed(connections, 1))
			run.Until("the connections", func(target engine.TargetSnapshot) bool { return target.Actual.Connections == connections })
			return leastMemory()
		}
		// The shard's own buffers grow in a few large steps, which the median leaves out.
		a, b, c, d := held(100), held(100+step), held(100+2*step), held(100+3*step)
		each := slices.Sorted(slices.Values([]int64{b - a, c - b, d - c}))[1] / int64(step)
		if t.Logf("%s: %d bytes each", scheme, each); each > limit {
			t.Errorf("over %d", limit)
		}
		run.End()
		server.Kill()
	}
}

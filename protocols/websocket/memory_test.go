//go:build linux

package websocket

import (
	"fmt"
	"log"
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

// The server is another process, and no other test runs meanwhile, so what the
// heap and the stacks gain is the connections'.
func TestMemoryOfABusyConnection(t *testing.T) {
	for scheme, limit := range map[string]int64{"ws": 2 << 10, "wss": 20 << 10} {
		port := testrig.Port(t)
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %t", serveVariable, port, scheme == "wss"))
		server := testrig.Start(t, cmd)
		server.WaitListening(testrig.Addr(port))
		w := loadtest.Workload(t, Protocol, scheme+"://"+testrig.Addr(port)+"/ws", "insecure", "true")
		run := loadtest.Start(t, w, engine.Config{Threads: 1, Load: loadtest.Closed(1, 1)})
		held := func(connections int) int64 {
			_ = run.SetLoad(loadtest.Closed(connections, 1))
			run.Until("the connections", func(target engine.Target) bool { return target.Actual.Connections == connections })
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // empties the pools
			runtime.ReadMemStats(&memory)
			return int64(memory.HeapAlloc + memory.StackInuse)
		}
		// The shard's own buffers grow in a few large steps, which the median leaves out.
		a, b, c, d := held(100), held(400), held(700), held(1000)
		each := slices.Sorted(slices.Values([]int64{b - a, c - b, d - c}))[1] / 300
		if t.Logf("%s: %d bytes each", scheme, each); each > limit {
			t.Errorf("over %d", limit)
		}
		run.End()
		server.Kill()
	}
}

// Command knee is a load tester that finds where a service's latency bends.
package main

import (
	"os"
	"runtime"

	"github.com/knee/knee/internal/cli"
)

func main() {
	runtime.MemProfileRate = 0 // libraries link the profiler in, and nothing reads its samples
	os.Exit(cli.Main(os.Args[1:]))
}

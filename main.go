// Command knee is a load tester that finds where a service's latency bends.
package main

import (
	"os"

	"github.com/knee/knee/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

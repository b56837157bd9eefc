// Picture makes the README's picture of the dashboard. It builds knee, runs the
// demo in tmux, types at it, and writes the screen as SVG. From the repository's root:
//
//	go run ./tui/internal/picture > docs/dashboard.svg
//
// With -stdin it draws the output of `tmux capture-pane -e -p` instead.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// script climbs to the demo's knee by hand, and a little past it.
var script = []struct {
	rate string
	hold time.Duration
}{
	{"400", 10 * time.Second}, {"800", 9 * time.Second}, {"1.2k", 9 * time.Second}, {"1.6k", 9 * time.Second},
	{"1.8k", 9 * time.Second}, {"1.9k", 9 * time.Second}, {"2.05k", 8 * time.Second}, {"1.7k", 9 * time.Second},
}

func main() {
	stdin := flag.Bool("stdin", false, "draw a captured screen from standard input")
	light := flag.Bool("light", false, "draw on a light background")
	flag.Parse()
	capture := captureDemo
	if *stdin {
		capture = func() ([]byte, error) { return io.ReadAll(os.Stdin) }
	}
	screen, err := capture()
	if err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
	fmt.Print(toSVG(parse(string(screen)), *light))
}

func captureDemo() ([]byte, error) {
	dir, err := os.MkdirTemp("", "knee-picture")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	knee := filepath.Join(dir, "knee")
	if out, err := exec.Command("go", "build", "-o", knee, ".").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building knee: %w: %s", err, out)
	}
	tmux := func(args ...string) ([]byte, error) {
		out, err := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(dir, "tmux")}, args...)...).CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("tmux %s: %w: %s", args[0], err, out)
		}
		return out, nil
	}
	_, err = tmux("new-session", "-d", "-x", "120", "-y", "40",
		"env", "-u", "NO_COLOR", "TERM=tmux-256color", "LC_ALL=C.UTF-8", "XDG_STATE_HOME="+dir,
		knee, "demo", "--rate", script[0].rate, "--slo", "p99<50ms")
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = tmux("kill-server") }()
	time.Sleep(script[0].hold)
	for _, step := range script[1:] {
		if _, err := tmux("send-keys", "r"+step.rate, "Enter"); err != nil {
			return nil, err
		}
		time.Sleep(step.hold)
	}
	return tmux("capture-pane", "-e", "-p")
}

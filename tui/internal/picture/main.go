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

// The users climb to the demo's knee and past it, each count for one hold.
var users = []string{"2", "5", "8", "10", "12", "20", "40", "120"}

const hold = 9 * time.Second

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
	fmt.Print(toSVG(string(screen), *light))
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
		knee, "demo", "--users", users[0], "--slo", "p99<50ms")
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = tmux("kill-server") }()
	time.Sleep(hold)
	for _, count := range users[1:] {
		if _, err := tmux("send-keys", "u"+count, "Enter"); err != nil {
			return nil, err
		}
		time.Sleep(hold)
	}
	return tmux("capture-pane", "-e", "-p")
}

// Picture makes the README's picture of the dashboard. It builds knee, runs the
// demo's search in tmux, and writes the screen with its answer as SVG. From the repository's root:
//
//	go run ./tui/internal/picture > docs/dashboard.svg
//
// With -stdin it draws the output of `tmux capture-pane -e -p` instead.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const longestSearch = 10 * time.Minute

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
		knee, "demo", "queue?delay=30ms", "--rate", "20", "--slo", "p99<150ms")
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = tmux("kill-server") }()
	time.Sleep(3 * time.Second)
	if _, err := tmux("send-keys", "f"); err != nil {
		return nil, err
	}
	for began := time.Now(); time.Since(began) < longestSearch; time.Sleep(time.Second) {
		screen, err := tmux("capture-pane", "-p")
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(screen, []byte("\n knee ")) { // the answer's label
			continue
		}
		if _, err := tmux("send-keys", "z", "z"); err != nil { // to the whole run
			return nil, err
		}
		time.Sleep(5 * time.Second) // until the figures are those of the answer's load
		if screen, err = tmux("capture-pane", "-e", "-p"); err == nil && !bytes.Contains(screen, []byte("correlation")) {
			err = fmt.Errorf("the search did not name the demo's limit; try again on a quiet machine:\n%s", screen)
		}
		return screen, err
	}
	return nil, errors.New("the search did not end")
}

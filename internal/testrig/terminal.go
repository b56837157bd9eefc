package testrig

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A Terminal is a program in a tmux server of its own.
type Terminal struct {
	t               testing.TB
	program, socket string
}

// StartTerminal runs cmd, with its directory and environment, on a terminal of
// this size. The screen can still be read after it exits.
func StartTerminal(t testing.TB, width, height int, cmd *exec.Cmd) *Terminal {
	t.Helper()
	term := &Terminal{t, Need(t, "tmux", "the tmux package"), filepath.Join(ShortDir(t), "tmux")}
	conf := WriteFile(t, "tmux.conf", `
set -g status off
set -g remain-on-exit on
set -gq remain-on-exit-format ""
set -s escape-time 0
`)
	server := exec.Command(term.program, "-u", "-S", term.socket, "-f", conf, "-D")
	// Terminal libraries take CI to mean that there is no terminal.
	server.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "CI=") })
	server.Env = append(server.Env, "LC_ALL=C.UTF-8")
	Start(t, server).Until("its socket", func() bool { return term.command("list-sessions").Run() == nil })
	// env keeps tmux from handing a lone argument to a shell.
	term.Tmux(slices.Concat([]string{
		"new-session", "-d", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height), "-c", cmd.Dir, "env", cmd.Path,
	}, cmd.Args[1:])...)
	return term
}

func (term *Terminal) command(args ...string) *exec.Cmd {
	return exec.Command(term.program, append([]string{"-u", "-N", "-S", term.socket}, args...)...)
}

// Tmux runs a tmux command on this server and returns its output.
func (term *Terminal) Tmux(args ...string) string {
	term.t.Helper()
	out, err := term.command(args...).CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %q: %v: %s", args, err, out)
	}
	return string(out)
}

// Type types text as it stands.
func (term *Terminal) Type(text string) {
	term.t.Helper()
	term.Tmux("send-keys", "-l", "--", text)
}

// Press presses keys by tmux's names, such as Enter, Right, Escape and C-c.
func (term *Terminal) Press(keys ...string) {
	term.t.Helper()
	term.Tmux(append([]string{"send-keys", "--"}, keys...)...)
}

// Resize changes the terminal's size.
func (term *Terminal) Resize(width, height int) {
	term.t.Helper()
	term.Tmux("resize-window", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height))
}

// Screen returns the text on the screen.
func (term *Terminal) Screen() string {
	term.t.Helper()
	return term.Tmux("capture-pane", "-p")
}

// History returns the screen and what has scrolled off it, with wrapped lines joined.
func (term *Terminal) History() string {
	term.t.Helper()
	return term.Tmux("capture-pane", "-p", "-J", "-S", "-")
}

// Until waits for a screen that meets a condition, and returns it.
func (term *Terminal) Until(what string, done func(screen string) bool) (screen string) {
	term.t.Helper()
	if !eventually(func() bool { screen = term.Screen(); return done(screen) }) {
		term.t.Fatalf("the screen never showed %s:\n%s", what, screen)
	}
	return screen
}

// WaitFor waits until the screen shows text, and returns the screen.
func (term *Terminal) WaitFor(text string) string {
	term.t.Helper()
	return term.Until(strconv.Quote(text), func(screen string) bool { return strings.Contains(screen, text) })
}

// Show expands a tmux format, such as "#{alternate_on}" or "#{pane_pid}".
func (term *Terminal) Show(format string) string {
	term.t.Helper()
	return strings.TrimSpace(term.Tmux("display-message", "-p", format))
}

// Wait waits for the program to exit, and returns its status: -1 after a signal.
func (term *Terminal) Wait() int {
	term.t.Helper()
	const ending = "#{pane_dead_status}#{?pane_dead_signal,-1,}"
	term.Until("the program's end", func(string) bool {
		if term.Show("#{pane_dead}") != "1" {
			return false
		}
		term.Tmux("run-shell", "true") // tmux 3.3 can miss a child's end until another's
		return term.Show(ending) != ""
	})
	status, err := strconv.Atoi(term.Show(ending))
	Check(term.t, err)
	return status
}

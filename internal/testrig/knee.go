package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

var binary struct {
	once sync.Once
	path string
	err  error
}

// Binary builds knee from this checkout, once in each test process. It skips a short test.
func Binary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs the real binary")
	}
	root := Root(t)
	binary.once.Do(func() { binary.path, binary.err = buildKnee(root) })
	Check(t, binary.err)
	return binary.path
}

func buildKnee(root string) (string, error) {
	dir, unlock, err := buildDir("knee", root)
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "knee")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, ".")
	cmd.Dir, cmd.Env = root, startEnv
	if err := build(cmd); err != nil {
		return "", err
	}
	// go test reuses a result until a file that the test looked at changes.
	return path, filepath.WalkDir(root, func(name string, entry os.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return filepath.SkipDir
		}
		_, _ = os.Stat(name)
		return nil
	})
}

// Knee runs the real binary as one user with private directories would.
type Knee struct {
	Dir string   // the working directory; the XDG ones are state, config, cache and run in it
	Env []string // added to the environment

	t testing.TB
}

// A Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// NewKnee builds the binary if need be, and makes the directories.
func NewKnee(t testing.TB) *Knee {
	t.Helper()
	Binary(t)
	k := &Knee{t: t, Dir: ShortDir(t)}
	for name, dir := range map[string]string{
		"XDG_STATE_HOME": "state", "XDG_CONFIG_HOME": "config", "XDG_CACHE_HOME": "cache", "XDG_RUNTIME_DIR": "run",
	} {
		dir = filepath.Join(k.Dir, dir)
		Check(t, os.Mkdir(dir, 0o700))
		k.Env = append(k.Env, name+"="+dir)
	}
	return k
}

// Command prepares a command, for a test that must change it before [Start].
func (k *Knee) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary.path, args...)
	cmd.Dir, cmd.Env = k.Dir, append(os.Environ(), k.Env...)
	return cmd
}

// Shell prepares a script for sh, in which "$@" is knee with these arguments.
func (k *Knee) Shell(script string, args ...string) *exec.Cmd {
	cmd := k.Command(args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, cmd.Args...)
	return cmd
}

// Start starts knee in the background.
func (k *Knee) Start(args ...string) *Process {
	k.t.Helper()
	return Start(k.t, k.Command(args...))
}

// Run runs knee to its end.
func (k *Knee) Run(args ...string) Result {
	k.t.Helper()
	p := k.Start(args...)
	return Result{p.Wait(), p.Stdout(), p.Stderr()}
}

// OK is Run for a command that must succeed. It returns the standard output.
func (k *Knee) OK(args ...string) string {
	k.t.Helper()
	result := k.Run(args...)
	if result.Status != 0 {
		k.t.Fatalf("knee %q: status %d\n%s%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Terminal starts knee on a terminal of this size.
func (k *Knee) Terminal(width, height int, args ...string) *Terminal {
	k.t.Helper()
	return StartTerminal(k.t, width, height, k.Command(args...))
}

// Package testrig gives tests real programs to run against. Everything listens
// on loopback, and is stopped when the test that started it ends.
package testrig

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Patience bounds every wait. It is long, so that a busy machine fails no test.
const Patience = 60 * time.Second

// Need returns the path of a program. Without it the test is [Missing] it.
func Need(t testing.TB, program, install string) string {
	t.Helper()
	for _, name := range []string{program, filepath.Join("/usr/sbin", program)} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, program, install)
	return ""
}

// Missing skips the test and says what to install. Under CI it fails instead.
func Missing(t testing.TB, what, install string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing: install %s", what, install)
	}
	t.Skipf("%s is missing: install %s", what, install)
}

// Wait returns once done does, and fails the test if that takes too long.
func Wait(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !eventually(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// WriteFile writes a file in a new temporary directory and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	return WriteIn(t, t.TempDir(), name, content)
}

// WriteIn writes a file in a directory and returns its path.
func WriteIn(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// NumberIn returns the number in the first group of a pattern, or 0 if text has no match.
func NumberIn(text, pattern string) int64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseInt(match[1], 10, 64)
	return n
}

// ShortDir is t.TempDir with a path that is short enough for a Unix socket.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "knee")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Root returns the top directory of the module.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.mod above %s", startDir)
		}
	}
}

// These are read before a test can change directory or environment.
var (
	startDir, _  = os.Getwd()
	startEnv     = os.Environ()
	userCache, _ = os.UserCacheDir()
)

// cacheRoot holds what outlives a test run. .ci/run installs into the same place.
func cacheRoot() string {
	if dir := os.Getenv("KNEE_TEST_CACHE"); dir != "" {
		return dir
	}
	if userCache == "" {
		return filepath.Join(os.TempDir(), "knee-test")
	}
	return filepath.Join(userCache, "knee-test")
}

// buildDir returns the cache directory for one source, locked until unlock is called.
func buildDir(kind, source string) (dir string, unlock func(), err error) {
	sum := sha256.Sum256([]byte(source))
	dir = filepath.Join(cacheRoot(), kind, hex.EncodeToString(sum[:6]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	return dir, func() { _ = lock.Unlock() }, lock.Lock()
}

func build(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

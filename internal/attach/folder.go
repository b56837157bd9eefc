package attach

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

const (
	socketSuffix = ".sock"
	// maxFolderBytes leaves room for a name within the 104 bytes of a socket's address.
	maxFolderBytes = 85
)

// folder returns the private place for this user's sockets. It is not under
// XDG_RUNTIME_DIR, which is removed at logout: just when a detached run needs it.
func folder() (string, error) {
	home, _ := os.UserHomeDir() // without one the temporary folder serves
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state"))
	// One folder per host: with a shared home, another host's sockets would look stale and be removed.
	host, _ := os.Hostname()
	path := filepath.Join(state, "knee", "live-"+digest(host))
	if len(path) > maxFolderBytes || !filepath.IsAbs(path) {
		path = filepath.Join(temporaryFolder(), fmt.Sprintf("knee-%d-%s", os.Getuid(), digest(path)))
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", fmt.Errorf("no place for a run's socket: %w (XDG_STATE_HOME chooses it)", err)
	}
	if info, err := os.Lstat(path); err != nil || !info.IsDir() || !private(info) {
		return "", fmt.Errorf("%s must be a folder that only you can open: remove it, or chmod 700 it", path)
	}
	return path, nil
}

func digest(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

func socketPath(folder string, id int) string {
	return filepath.Join(folder, strconv.Itoa(id)+socketSuffix)
}

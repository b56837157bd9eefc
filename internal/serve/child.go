package serve

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/knee/knee/engine/machine"
)

// A Child is the built-in targets in a process of their own, so that their cost
// is not counted as knee's.
type Child struct {
	URLs
	PID int

	cmd *exec.Cmd
}

// StartChild runs this program as "serve --child", followed by args. ctx bounds
// only the start: the child lives until Close, or until this process ends.
func StartChild(ctx context.Context, args ...string) (*Child, error) {
	child, err := startChild(ctx, args)
	if err != nil {
		return nil, fmt.Errorf("cannot start the built-in targets: %w", err)
	}
	return child, nil
}

func startChild(ctx context.Context, args []string) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command(self, append([]string{"serve", "--child", "--port", "0"}, args...)...)
	cmd.Stderr, cmd.SysProcAttr = &stderr, machine.OwnSession()
	// The child exits at EOF on stdin. The OS closes this pipe however this process ends, so
	// no child is left behind.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	child := &Child{PID: cmd.Process.Pid, cmd: cmd}
	if err := json.NewDecoder(stdout).Decode(&child.URLs); err != nil {
		child.Close()
		first, _, _ := strings.Cut(stderr.String(), "\n")
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%s (%s)", first, cmd.ProcessState))
	}
	return child, nil
}

// Close ends the child and waits for that.
func (c *Child) Close() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// ServeParent is the child's side of StartChild. It tells the parent the URLs, and
// returns when the parent has gone.
func (s *Server) ServeParent(parent io.Reader, out io.Writer) error {
	if err := json.NewEncoder(out).Encode(s.URLs); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, parent)
	return err
}

package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/redact"
)

// exitTimeout is how long an agent gets to exit by itself once its input has ended.
const exitTimeout = 5 * time.Second

// A supervisor starts agents as processes, here or through ssh, for one run.
type supervisor struct {
	nats    *embedded
	fleet   string
	program string // path of this executable
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	agents map[string]*os.Process // by name; for a remote agent, the local ssh process
}

func newSupervisor(fleet string) (*supervisor, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &supervisor{fleet: cmp.Or(fleet, defaultFleet), program: program, agents: map[string]*os.Process{}}
	if s.nats, err = embed(); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// launch does not wait. It calls exited when an agent ends, with the best reason known.
func (s *supervisor) launch(config Config, exited func(name string, why error)) {
	for i := range config.Local {
		name := fmt.Sprint("local-", i+1)
		s.running.Go(func() {
			exited(name, s.run(s.command(s.program, "agent", "--launched"), name, s.nats.ClientURL(), nil))
		})
	}
	installer := newInstaller(s, config.SSH)
	for i, host := range config.Hosts {
		name := redact.Line(host)
		if slices.Contains(config.Hosts[:i], host) {
			name = fmt.Sprint(name, "-", i+1)
		}
		s.running.Go(func() { exited(name, installer.runAgent(host, name)) })
	}
}

func (s *supervisor) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = new(lastLine), exitTimeout, machine.OwnSession()
	return cmd
}

// run runs an agent to its end, tunnelled unless it is given a URL.
func (s *supervisor) run(cmd *exec.Cmd, name, url string, tunnelOpen func()) error {
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = input.Close
	if err := cmd.Start(); err != nil {
		return err
	}
	s.mu.Lock()
	s.agents[name] = cmd.Process
	s.mu.Unlock()
	err = json.NewEncoder(input).Encode(launchInfo{Name: name, Fleet: s.fleet, Token: s.nats.token, URL: url})
	if err == nil && url == "" {
		s.tunnel(input, output, tunnelOpen)
	}
	return withStderr(cmd, cmp.Or(cmd.Wait(), errors.New("it has ended")))
}

// tunnel joins an agent's input and output to NATS, until either side ends.
func (s *supervisor) tunnel(input io.WriteCloser, output io.Reader, open func()) {
	defer input.Close()
	lines := bufio.NewReader(output)
	for line := ""; !strings.HasSuffix(line, tunnelBanner); {
		var err error
		if line, err = lines.ReadString('\n'); err != nil {
			return
		}
	}
	open()
	nats, err := net.Dial("tcp", s.nats.Addr().String())
	if err != nil {
		return
	}
	defer nats.Close()
	ended := make(chan struct{}, 2)
	go func() { _, _ = io.Copy(input, nats); ended <- struct{}{} }()
	go func() { _, _ = io.Copy(nats, lines); ended <- struct{}{} }()
	select {
	case <-ended:
	case <-s.ctx.Done():
	}
}

func (s *supervisor) kill(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if process := s.agents[name]; process != nil {
		_ = process.Kill() // it may have ended
	}
}

func (s *supervisor) close() {
	s.cancel()
	s.running.Wait()
	s.nats.Shutdown()
}

// withStderr replaces a failed command's error with its last line of stderr, if there is one.
func withStderr(cmd *exec.Cmd, err error) error {
	if said := cmd.Stderr.(*lastLine).String(); err != nil && said != "" {
		return errors.New(said)
	}
	return err
}

// lastLine keeps the end of what is written to it.
type lastLine struct{ tail []byte }

func (l *lastLine) Write(p []byte) (int, error) {
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(len(l.tail)-1024, 0):]
	return len(p), nil
}

func (l *lastLine) String() string {
	text := strings.TrimSpace(string(l.tail))
	return redact.Line(strings.TrimPrefix(text[strings.LastIndex(text, "\n")+1:], "knee: "))
}

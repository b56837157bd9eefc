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

	"github.com/knee/knee/engine/redact"
)

// exitTime is how long an agent gets to exit by itself once its input has ended.
const exitTime = 5 * time.Second

// A launcher starts agents as processes, here or through ssh, for one run.
type launcher struct {
	nats    *embedded
	fleet   string
	program string // this one
	ctx     context.Context
	dismiss context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	agents map[string]*os.Process // by name; of a remote one, its ssh
}

func newLauncher(fleet string) (*launcher, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l := &launcher{fleet: cmp.Or(fleet, defaultFleet), program: program, agents: map[string]*os.Process{}}
	if l.nats, err = embed(); err != nil {
		return nil, err
	}
	l.ctx, l.dismiss = context.WithCancel(context.Background())
	return l, nil
}

// launch does not wait. left is told of each agent's end, with the best reason known.
func (l *launcher) launch(config Config, left func(name string, why error)) {
	for i := range config.Local {
		name := fmt.Sprint("local-", i+1)
		l.running.Go(func() {
			left(name, l.run(l.command(l.program, "agent", "--launched"), name, l.nats.ClientURL(), nil))
		})
	}
	installer := newInstaller(l, config.SSH)
	for i, host := range config.Hosts {
		name := redact.Line(host)
		if slices.Contains(config.Hosts[:i], host) {
			name = fmt.Sprint(name, "-", i+1)
		}
		l.running.Go(func() { left(name, installer.runAgent(host, name)) })
	}
}

func (l *launcher) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay = new(lastLine), exitTime
	leaveTerminal(cmd)
	return cmd
}

// run runs an agent to its end, tunnelled unless it is given a URL.
func (l *launcher) run(cmd *exec.Cmd, name, url string, tunnelOpen func()) error {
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
	l.mu.Lock()
	l.agents[name] = cmd.Process
	l.mu.Unlock()
	err = json.NewEncoder(input).Encode(ticket{Name: name, Fleet: l.fleet, Token: l.nats.token, URL: url})
	if err == nil && url == "" {
		l.tunnel(input, output, tunnelOpen)
	}
	return explain(cmd, cmp.Or(cmd.Wait(), errors.New("it has ended")))
}

// tunnel joins an agent's input and output to NATS, until either side ends.
func (l *launcher) tunnel(input io.WriteCloser, output io.Reader, open func()) {
	defer input.Close()
	lines := bufio.NewReader(output)
	for line := ""; !strings.HasSuffix(line, tunnelMark); {
		var err error
		if line, err = lines.ReadString('\n'); err != nil {
			return
		}
	}
	open()
	nats, err := net.Dial("tcp", l.nats.Addr().String())
	if err != nil {
		return
	}
	defer nats.Close()
	ended := make(chan struct{}, 2)
	go func() { _, _ = io.Copy(input, nats); ended <- struct{}{} }()
	go func() { _, _ = io.Copy(nats, lines); ended <- struct{}{} }()
	select {
	case <-ended:
	case <-l.ctx.Done():
	}
}

func (l *launcher) kill(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if process := l.agents[name]; process != nil {
		_ = process.Kill() // it may have ended
	}
}

func (l *launcher) close() {
	l.dismiss()
	l.running.Wait()
	l.nats.Shutdown()
}

// explain prefers a failed command's own last words to its exit status.
func explain(cmd *exec.Cmd, err error) error {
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

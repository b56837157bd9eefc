package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/knee/knee/engine/watch"
)

// maxLogins bounds the logins under way. By default sshd drops connections once ten
// have yet to authenticate, and many hosts may be behind one sshd.
const maxLogins = 8

// An installer finds or puts this program on other machines, through the system's ssh.
type installer struct {
	*supervisor
	ssh    []string
	logins chan struct{}
	// copyPath is where a copy is kept, for a remote shell to expand.
	copyPath func() (string, error)
}

func newInstaller(s *supervisor, ssh []string) *installer {
	return &installer{s, ssh, make(chan struct{}, maxLogins), sync.OnceValues(func() (string, error) {
		program, err := os.Open(s.program)
		if err != nil {
			return "", err
		}
		defer program.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, program)
		return fmt.Sprintf(`"${XDG_CACHE_HOME:-$HOME/.cache}/knee/knee-%.8x"`, hash.Sum(nil)), err
	})}
}

// remote returns the command that runs a script, which must hold no single quote.
// There is no terminal to ask a question on, hence BatchMode.
func (in *installer) remote(host, script string) *exec.Cmd {
	return in.command(in.ssh[0], slices.Concat(in.ssh[1:], []string{
		"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "--", host, "exec sh -c '" + script + "'",
	})...)
}

// runAgent runs an agent on host until it exits. It holds one of the maxLogins slots until the tunnel opens.
func (in *installer) runAgent(host, name string) error {
	in.logins <- struct{}{}
	loggedIn := sync.OnceFunc(func() { <-in.logins })
	defer loggedIn()
	cmd, err := in.agentCommand(host, "--launched")
	if err != nil {
		return err
	}
	return in.run(cmd, name, "", loggedIn)
}

// Sampler returns a RemoteShell that runs knee agent --sampler on a host, uploading knee first if need be.
func Sampler(ssh []string) watch.RemoteShell {
	return func(ctx context.Context, host string, input io.Reader, output io.Writer) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		cmd, err := newInstaller(&supervisor{program: program, ctx: ctx}, ssh).agentCommand(host, "--sampler")
		if err != nil {
			return err
		}
		// As cmd.Stdin, the input would keep Wait from returning until its next line.
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(pipe, input)
			pipe.Close()
		}()
		cmd.Stdout = output
		return withStderr(cmd, cmd.Run())
	}
}

func (in *installer) agentCommand(host, flag string) (*exec.Cmd, error) {
	path, err := in.copyPath()
	if err != nil {
		return nil, err
	}
	probe := in.remote(host, `echo; echo knee-probe $(uname -sm) $(test -x `+path+` && echo copied) $(command -v knee >/dev/null && echo installed)`)
	output, err := probe.Output()
	if err != nil {
		return nil, fmt.Errorf("%w (check that ssh %s logs in without asking anything)", withStderr(probe, err), host)
	}
	_, answer, _ := strings.Cut(string(output), "knee-probe ")
	found := append(strings.Fields(answer), "", "")
	switch {
	case slices.Contains(found, "copied"):
	case samePlatform(found[0], found[1]):
		err = in.upload(host, path)
	case slices.Contains(found, "installed"):
		path = "knee"
	default:
		err = fmt.Errorf("it is %q and this program is for %s/%s: install the same version of knee on its PATH",
			found[0]+" "+found[1], runtime.GOOS, runtime.GOARCH)
	}
	return in.remote(host, "exec "+path+" agent "+flag), err
}

func samePlatform(system, machine string) bool {
	if name, ok := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine]; ok {
		machine = name
	}
	return strings.EqualFold(system, runtime.GOOS) && machine == runtime.GOARCH
}

// upload copies this program to host. The copy is renamed into place only if its size is right.
func (in *installer) upload(host, path string) error {
	program, err := os.Open(in.program)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	cmd := in.remote(host, fmt.Sprintf(`f=%s; mkdir -p "${f%%/*}" && cat >"$f.$$" && test $(wc -c <"$f.$$") -eq %d`+
		` && chmod 700 "$f.$$" && mv "$f.$$" "$f" || { rm -f "$f.$$"; exit 1; }`, path, info.Size()))
	cmd.Stdin = program
	if err := withStderr(cmd, cmd.Run()); err != nil {
		return fmt.Errorf("copying knee: %w", err)
	}
	return nil
}

package testrig

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// Redis is a running redis-server.
type Redis struct {
	*Process
	Port int
	Addr string // 127.0.0.1:Port
	URL  string // redis://Addr
	// TLSAddr is set by StartRedisTLS.
	TLSAddr string

	dir  string
	args []string
}

// StartRedis starts an empty server that saves nothing. args are more of its
// options, such as "--requirepass", "secret".
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	port := Port(t)
	r := &Redis{Port: port, Addr: Addr(port), URL: "redis://" + Addr(port), dir: t.TempDir()}
	r.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", ""}, args...)
	r.start(t)
	return r
}

// StartRedisTLS starts a server that also listens on TLSAddr. It asks for a client
// certificate only with "--tls-auth-clients", "yes".
func StartRedisTLS(t testing.TB, ca *CA, args ...string) *Redis {
	t.Helper()
	port := Port(t)
	r := StartRedis(t, append([]string{
		"--tls-port", strconv.Itoa(port), "--tls-auth-clients", "no", "--tls-ca-cert-file", ca.CertFile,
		"--tls-cert-file", ca.Server.CertFile, "--tls-key-file", ca.Server.KeyFile,
	}, args...)...)
	r.TLSAddr = Addr(port)
	return r
}

// Restart kills the server if it still runs, and starts it again on the same port.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Kill()
	r.start(r.t)
}

func (r *Redis) start(t testing.TB) {
	t.Helper()
	cmd := exec.Command(Need(t, "redis-server", "the redis-server package"), r.args...)
	cmd.Dir = r.dir
	r.Process = Start(t, cmd)
	// A probe would show in the server's count of connections.
	r.Until("readiness", func() bool { return strings.Contains(strings.ToLower(r.Stdout()), "ready to accept") })
}

// CLI runs redis-cli on the plain port and returns its trimmed output.
func (r *Redis) CLI(args ...string) string {
	r.t.Helper()
	args = append([]string{"-p", strconv.Itoa(r.Port)}, args...)
	cli := Start(r.t, exec.Command(Need(r.t, "redis-cli", "the redis-tools package"), args...))
	if cli.Wait() != 0 {
		r.t.Fatalf("redis-cli %v: %s", args, cli.Output())
	}
	return strings.TrimSpace(cli.Stdout())
}

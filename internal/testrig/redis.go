package testrig

import (
	"os/exec"
	"path/filepath"
	"regexp"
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

	program, dir string
	args         []string
}

// StartRedis starts an empty server that saves nothing. args are more of its
// options, such as "--requirepass", "secret".
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	return startRedis(t, Need(t, "redis-server", "the redis-server package"), Port(t), args)
}

// StartValkey starts Valkey as StartRedis starts Redis.
func StartValkey(t testing.TB, args ...string) *Redis {
	t.Helper()
	return startRedis(t, Conda(t, "valkey", "valkey-server"), Port(t), args)
}

// StartRedis6 starts a Redis from before key specifications. Its cluster bus is
// always 10,000 above its port.
func StartRedis6(t testing.TB, args ...string) *Redis {
	t.Helper()
	port := Port(t)
	for port+10000 >= lastPort || Listening(Addr(port+10000)) {
		port = Port(t)
	}
	for _, lock := range reserve(port+10000, 1) {
		t.Cleanup(func() { _ = lock.Close() })
	}
	return startRedis(t, Conda(t, "redis-6", "redis-server"), port, args)
}

// Conda returns a program from a conda-forge environment that .ci/run makes.
func Conda(t testing.TB, environment, program string) string {
	t.Helper()
	prefix := filepath.Join(cacheRoot(), environment)
	path, err := exec.LookPath(filepath.Join(prefix, "bin", program))
	if err != nil {
		Missing(t, program, "it from conda-forge into "+prefix+", as .ci/run does")
	}
	return path
}

func startRedis(t testing.TB, program string, port int, args []string) *Redis {
	t.Helper()
	r := &Redis{Port: port, Addr: Addr(port), URL: "redis://" + Addr(port), program: program, dir: t.TempDir()}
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
	cmd := exec.Command(r.program, r.args...)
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

// Figure returns the number that follows a label of INFO, such as "connected_clients:", or 0.
func (r *Redis) Figure(label string) int64 {
	r.t.Helper()
	return NumberIn(r.CLI("info", "all"), regexp.QuoteMeta(label)+`(\d+)`)
}

package http

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// selfSigned returns the path of a certificate that only has a common name, with its key.
func selfSigned(t *testing.T, options string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cert.pem")
	args := append([]string{"req", "-x509", "-nodes", "-subj", "/CN=localhost", "-out", path, "-keyout", path}, strings.Fields(options)...)
	if output, err := exec.Command(testrig.Need(t, "openssl", "the openssl package"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

func TestOlderAndOddTLSServers(t *testing.T) {
	rsa, ca := selfSigned(t, "-newkey rsa:2048"), testrig.NewCA(t)
	const ec, older = "-newkey ec -pkeyopt ec_paramgen_curve:", "older cipher, which --insecure allows"
	for name, c := range map[string]struct {
		cert, server       string
		flags              []string
		verified, insecure string // what the refusal says, if there is one
	}{
		"common name":        {cert: rsa},
		"other common name":  {cert: rsa, flags: []string{"sni", "other"}, verified: "bad certificate"},
		"unknown authority":  {cert: rsa, flags: []string{"cacert", ca.CertFile}, verified: "unknown authority"},
		"TLS 1.0":            {cert: rsa, server: "-tls1 -cipher ALL:@SECLEVEL=0", verified: "--insecure allows 1.0"},
		"RSA key exchange":   {cert: rsa, server: "-tls1_2 -cipher AES128-GCM-SHA256", verified: older},
		"CBC with SHA-256":   {cert: rsa, server: "-tls1_2 -cipher ECDHE-RSA-AES128-SHA256", verified: older},
		"ARIA":               {cert: rsa, server: "-tls1_2 -cipher ECDHE-ARIA128-GCM-SHA256", verified: older, insecure: "a cipher that knee lacks"},
		"negative serial":    {cert: selfSigned(t, ec+"P-256 -set_serial -5")},
		"short key":          {cert: selfSigned(t, "-newkey rsa:768"), server: "-cipher ALL:@SECLEVEL=0", verified: "768 bits is too weak"},
		"unlisted authority": {cert: rsa, server: "-Verify 1 -CAfile " + rsa, flags: []string{"cert", ca.Client.CertFile, "key", ca.Client.KeyFile}},
		"no certificate":     {cert: rsa, server: "-Verify 1 -tls1_2", verified: "--cert", insecure: "--cert"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := testrig.Addr(testrig.Port(t))
			args := append([]string{"s_server", "-www", "-accept", address, "-cert", c.cert}, strings.Fields(c.server)...)
			testrig.Start(t, exec.Command("openssl", args...)).WaitListening(address)
			for insecure, want := range map[string]string{"false": c.verified, "true": c.insecure} {
				flags := append([]string{"sni", "localhost", "cacert", c.cert, "insecure", insecure}, c.flags...)
				workload := loadtest.Workload(t, Protocol, "https://"+address, flags...)
				if want == "" {
					loadtest.AllOK(t, loadtest.Requests(t, workload, 2, loadtest.Closed(1, 1)), 2)
				} else {
					loadtest.CannotStart(t, workload, want)
				}
			}
		})
	}
}

// renegotiating asks for the client's certificate only once it has a request, as IIS does.
const renegotiating = `
const [port, cert, key, ca] = process.argv.slice(2).map((arg, i) => i ? require('fs').readFileSync(arg) : +arg);
require('tls').CLIENT_RENEG_LIMIT = 1000;
require('https').createServer({cert, key, ca, maxVersion: 'TLSv1.2'}, (request, reply) => {
	request.resume().on('end', () => request.socket.renegotiate({requestCert: true, rejectUnauthorized: false},
		() => reply.end('hello ' + request.socket.getPeerCertificate().subject?.CN)));
}).listen(port, '127.0.0.1');`

func TestNodeRenegotiatesForTheCertificate(t *testing.T) {
	ca := testrig.NewCA(t)
	address := testrig.StartPeer(t, testrig.Node, testrig.WriteFile(t, "server.js", renegotiating), ca.Server.CertFile, ca.Server.KeyFile, ca.CertFile)
	for _, kind := range driver.Kinds() {
		workload := loadtest.Workload(t, Protocol, "https://"+address, "size", "300KB", "expect-body", "hello client",
			"cacert", ca.CertFile, "cert", ca.Client.CertFile, "key", ca.Client.KeyFile)
		target := loadtest.Start(t, workload, engine.Config{Requests: 8, Load: loadtest.Closed(2, 1), Driver: kind}).Wait()
		if loadtest.AllOK(t, target, 8); target.Connections.Opened > 2 {
			t.Errorf("%v: %d connections", kind, target.Connections.Opened)
		}
	}
}

package testrig

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
)

// NginxConfig holds the directives that a test adds. All may be empty.
type NginxConfig struct {
	HTTP string // for the http block
	// Server goes into the server block of all three ports. The default answers
	// every request with "ok\n".
	Server string
	// LogFormat is the format of a line of Log. The default is "$request $status".
	LogFormat string
	CA        *CA // made if nil
}

// Nginx is a running nginx, in one process.
type Nginx struct {
	*Process
	URL    string // http://127.0.0.1:PORT, HTTP/1.1
	H2CURL string // http://127.0.0.1:PORT, HTTP/2 with prior knowledge
	TLSURL string // https://127.0.0.1:PORT, HTTP/1.1 and h2
	CA     *CA
	Dir    string // the prefix, and the root of static files

	idleURL string
}

var nginxConf = template.Must(template.New("").Parse(`
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	log_format test escape=none '{{.LogFormat}}';
	access_log access.log test;
	root .;
	{{.HTTP}}
	server {
		listen {{.Plain}};
		listen {{.H2C}} http2;
		listen {{.TLS}} ssl http2;
		ssl_protocols TLSv1.2 TLSv1.3;
		ssl_certificate "{{.CA.Server.CertFile}}";
		ssl_certificate_key "{{.CA.Server.KeyFile}}";
		ssl_client_certificate "{{.CA.CertFile}}";
		{{.Server}}
	}
	server { listen {{.Idle}}; access_log off; return 204; }
}
`))

// StartNginx starts nginx. Its defaults stand, so it closes a connection after
// 1,000 requests unless keepalive_requests is set.
func StartNginx(t testing.TB, config NginxConfig) *Nginx {
	t.Helper()
	program := Need(t, "nginx", "the nginx package")
	if config.CA == nil {
		config.CA = NewCA(t)
	}
	config.Server = cmp.Or(config.Server, `location / { return 200 "ok\n"; }`)
	config.LogFormat = cmp.Or(config.LogFormat, "$request $status")
	port := Ports(t, 4)
	at := struct {
		NginxConfig
		Plain, H2C, TLS, Idle string
	}{config, Addr(port), Addr(port + 1), Addr(port + 2), Addr(port + 3)}
	var conf strings.Builder
	Check(t, nginxConf.Execute(&conf, at))
	path := WriteFile(t, "nginx.conf", conf.String())

	n := &Nginx{
		URL: "http://" + at.Plain, H2CURL: "http://" + at.H2C, TLSURL: "https://" + at.TLS,
		CA: config.CA, Dir: filepath.Dir(path), idleURL: "http://" + at.Idle,
	}
	n.Process = Start(t, exec.Command(program, "-e", "stderr", "-p", n.Dir, "-c", path))
	n.WaitListening(at.Idle)
	return n
}

// Log returns a line for each request that nginx has answered.
func (n *Nginx) Log() []string {
	n.t.Helper()
	// nginx logs after it replies. Its one thread answers this only when it has.
	Get(n.t, n.idleURL)
	log, err := os.ReadFile(filepath.Join(n.Dir, "access.log"))
	Check(n.t, err)
	var lines []string
	for line := range bytes.Lines(log) {
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
	return lines
}

// Requests returns nginx's own count of the requests that it has answered.
func (n *Nginx) Requests() int {
	n.t.Helper()
	return len(n.Log())
}

package testrig

import (
	"net/http"
	"os/exec"
	"slices"
	"testing"
)

func TestAReservedPortIsNotGivenTwice(t *testing.T) {
	if held := reserve(Port(t), 1); len(held) != 0 {
		t.Fatal("reserved it again")
	}
}

func TestRedisRestartsOnItsPort(t *testing.T) {
	r := StartRedisTLS(t, NewCA(t))
	r.CLI("set", "a", "1")
	r.Restart()
	if got := r.CLI("dbsize"); got != "0" || !Listening(r.TLSAddr) {
		t.Fatalf("%s keys after a restart, or no TLS port", got)
	}
}

func TestNginxLogsEachProtocol(t *testing.T) {
	n := StartNginx(t, NginxConfig{})
	Get(t, n.URL+"/a")
	transport := &http.Transport{TLSClientConfig: n.CA.ClientConfig(), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	for _, url := range []string{n.H2CURL + "/b", n.TLSURL + "/c"} {
		response, err := (&http.Client{Transport: transport}).Get(url)
		Check(t, err)
		response.Body.Close()
	}
	want := []string{"GET /a HTTP/1.1 200", "GET /b HTTP/2.0 200", "GET /c HTTP/2.0 200"}
	if got := n.Log(); !slices.Equal(got, want) {
		t.Fatalf("log %q", got)
	}
}

func TestTerminalTypesReadsAndReportsTheStatus(t *testing.T) {
	term := StartTerminal(t, 40, 10, exec.Command("sh", "-c", `read a; echo "got $a at $(stty size)"; read b; exit 3`))
	term.Type("µs")
	term.Press("Enter")
	term.WaitFor("got µs at 10 40")
	term.Press("Enter")
	if status := term.Wait(); status != 3 {
		t.Fatalf("status %d", status)
	}
}

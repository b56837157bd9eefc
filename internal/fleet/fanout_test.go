//go:build unix

package fleet_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// A roster stands before a WebSocket server, and knows who is connected.
type roster struct {
	server http.Handler

	mu     sync.Mutex
	open   map[string]int // by name
	opened int
}

func (r *roster) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	name := request.URL.Query().Get("join")
	r.mu.Lock()
	r.open[name]++
	r.opened++
	r.mu.Unlock()
	r.server.ServeHTTP(w, request)
	r.mu.Lock()
	r.open[name]--
	r.mu.Unlock()
}

// holds reports whether, after more than so many openings, each of n clients is connected once.
func (r *roster) holds(n, after int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range n {
		if r.open[fmt.Sprint("cli", i)] != 1 {
			return false
		}
	}
	return len(r.open) == n && r.opened > after
}

func TestASilentAgentsClientsMoveAndKeepTheirNames(t *testing.T) {
	t.Parallel()
	server := loadtest.BuiltIn(t)
	behind, _ := url.Parse(server.URLs["http"])
	clients := &roster{server: httputil.NewSingleHostReverseProxy(behind), open: map[string]int{}}
	front := httptest.NewServer(clients)
	t.Cleanup(front.Close)

	run := testrig.NewKnee(t).Start("run", strings.Replace(front.URL, "http", "ws", 1)+"/broadcast?join={client}",
		"--scenario", "user", "--message", ">{to} {payload}", "-c", "12", "--rate", "20", "-d", "0", "--local-agents", "3")
	testrig.Wait(t, "the load", func() bool { return clients.holds(12, 0) && server.Count("broadcast") > 0 })
	testrig.Check(t, agentsOf(t, run)[0].Suspend())
	testrig.Wait(t, "each client to be connected once again", func() bool { return clients.holds(12, 12) })
}

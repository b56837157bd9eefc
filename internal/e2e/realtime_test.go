package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func startRealtimeTargets(t *testing.T) *serve.Server {
	t.Parallel()
	return loadtest.BuiltIn(t)
}

// wantDeliveries runs knee until it has made 60 sends, each for an audience of this size.
func wantDeliveries(t *testing.T, server *serve.Server, audience int64, args ...string) {
	t.Helper()
	got := reportIn(t, testrig.NewKnee(t).OK(append(args, "-n", "60", "--json", "-")...))
	target, sends := got.Targets[0], server.Count("hub")+server.Count("broadcast")
	if c := target.Counters; sends != 60 || target.Requests.OK != 60 || c["expected"] != 60*audience || c["received"] != 60*audience || c["lost"] != 0 {
		t.Errorf("the server took %d messages, and knee says %+v", sends, target)
	}
	var inSteps int64
	for _, step := range target.Steps {
		inSteps += step.Counters["received"]
	}
	if inSteps != 60*audience {
		t.Errorf("the steps hold %d deliveries", inSteps)
	}
}

func TestFanOutAcrossAgents(t *testing.T) {
	fleet := []string{"--local-agents", "3", "-u", "7", "-c", "30"}
	for scenario, audience := range map[string]int64{"broadcast": 30, "group": 10, "connection": 1} {
		t.Run("SignalR "+scenario, func(t *testing.T) {
			server := startRealtimeTargets(t)
			wantDeliveries(t, server, audience, append(fleet, server.URLs["hub"], "--scenario", scenario, "--skip-probe")...)
		})
	}
	t.Run("WebSocket broadcast", func(t *testing.T) {
		server := startRealtimeTargets(t)
		wantDeliveries(t, server, 30, append(fleet, server.URLs["broadcast"], "--scenario", "broadcast")...)
	})
}

func TestTheAccessKeyOfAServerlessPresetIsNotShown(t *testing.T) {
	server, knee := startRealtimeTargets(t), testrig.NewKnee(t)
	knee.Env = append(knee.Env, "AZURE_SIGNALR_CONNECTION_STRING=Endpoint="+server.URLs["http"]+";AccessKey="+serve.HubAccessKey)
	result := knee.Run("run", "--preset", "signalr-rest-user", "--units", "0.02", "-r", "0", "--warmup", "0", "--interval", "10ms", "-n", "20", "--slo", "errors<1%", "--json", "-")
	output := result.Stdout + result.Stderr
	if result.Status != 0 || server.Count("hub") != 20+1 || !strings.Contains(output, "Azure SignalR Service") || strings.Contains(output, serve.HubAccessKey) {
		t.Errorf("status %d after %d sends:\n%s", result.Status, server.Count("hub"), output)
	}
}

func TestStrayBytesFromAHubAreNotShown(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		const redirect = `{"url":"/hub"}`
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s%s", len(redirect), redirect, r.Header.Get("Authorization"))
		_, _ = conn.Read(make([]byte, 1))
	}))
	defer server.Close()
	result := testrig.NewKnee(t).Run("signalr+"+server.URL+"/hub", "-H", "Authorization: Bearer hunter2")
	if result.Status != 3 || strings.Contains(result.Stdout+result.Stderr, "hunter2") {
		t.Errorf("status %d:\n%.500s", result.Status, result.Stderr)
	}
}

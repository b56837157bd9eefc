package serve_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
)

func startHub(t *testing.T) *serve.Server {
	t.Parallel()
	server, err := serve.Start(serve.DefaultConfig())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func TestHubAgainstMicrosoftsClient(t *testing.T) {
	server := startHub(t)
	client := testrig.Start(t, testrig.Node(t, "testdata/hub_client.js", strings.TrimPrefix(server.URLs["hub"], "signalr+")))
	if status := client.Wait(); status != 0 || server.Count("hub") != 10 {
		t.Errorf("status %d after %d messages:\n%s", status, server.Count("hub"), client.Output())
	}
}

func TestTheServiceChecksTokens(t *testing.T) {
	base := strings.TrimSuffix(startHub(t).URLs["http"], "/")
	const send, versioned, key = "/api/hubs/chat/:send", "/api/hubs/chat/:send?api-version=2022-06-01", serve.HubAccessKey
	for _, c := range []struct {
		path, audience, key string
		life                time.Duration
		want                int
	}{
		{versioned, send, key, time.Hour, http.StatusAccepted},
		{versioned, send, key, -time.Hour, http.StatusUnauthorized},
		{versioned, send, "another key", time.Hour, http.StatusUnauthorized},
		{versioned, "/api/hubs/chat", key, time.Hour, http.StatusUnauthorized},
		{send, send, key, time.Hour, http.StatusBadRequest},
		{"/api/v1/hubs/chat/users/u", "/api/v1/hubs/chat/users/u", key, time.Hour, http.StatusAccepted},
		{"/client/negotiate?hub=chat", "/client/?hub=chat", key, time.Hour, http.StatusOK},
		{"/client/negotiate?hub=chat", "/client/", key, time.Hour, http.StatusUnauthorized},
	} {
		claims := jwt.MapClaims{"aud": "http://127.0.0.1" + c.audience, "exp": time.Now().Add(c.life).Unix()}
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(c.key))
		request, _ := http.NewRequest(http.MethodPost, base+c.path, strings.NewReader(`{"target":"x","arguments":[]}`))
		request.Header, request.Close = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}, true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%+v: HTTP %d", c, response.StatusCode)
		}
	}
}

func TestTheHubRefusesAVersionGivenTwice(t *testing.T) {
	negotiate := strings.TrimPrefix(startHub(t).URLs["hub"], "signalr+") + "/negotiate?"
	for query, want := range map[string]string{
		"":                                      `"negotiateVersion":0`,
		"negotiateVersion=2":                    `"negotiateVersion":1`,
		"negotiateVersion=1&negotiateVersion=1": `{"error":`,
	} {
		response, err := http.Post(negotiate+query, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		if _ = response.Body.Close(); !strings.Contains(string(body), want) {
			t.Errorf("%q: %s, want %s", query, body, want)
		}
	}
}

func TestSocketIOAgainstItsOwnClient(t *testing.T) {
	server := startHub(t)
	client := testrig.Start(t, testrig.Node(t, "testdata/socketio_client.js", strings.TrimSuffix(server.URLs["http"], "/")))
	if status := client.Wait(); status != 0 || server.Count("socketio") != 4 {
		t.Errorf("status %d after %d messages:\n%s", status, server.Count("socketio"), client.Output())
	}
}

func TestClassicHubAgainstMicrosoftsClient(t *testing.T) {
	server := startHub(t)
	client := testrig.Start(t, testrig.Node(t, "testdata/classic_client.js", strings.TrimPrefix(server.URLs["classic-hub"], "signalr+")))
	if status := client.Wait(); status != 0 || server.Count("classic-hub") != 3 {
		t.Errorf("status %d after %d messages:\n%s", status, server.Count("classic-hub"), client.Output())
	}
}

func TestChatAgainstOpenAIsClient(t *testing.T) {
	server := startHub(t)
	client := testrig.Start(t, testrig.Node(t, "testdata/openai_client.js", server.URLs["http"]))
	if status := client.Wait(); status != 0 || server.Count("chat") != 1 {
		t.Errorf("status %d after %d requests:\n%s", status, server.Count("chat"), client.Output())
	}
}

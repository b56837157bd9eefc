package serve

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/knee/knee/internal/testrig"
)

func TestTheStandInsServeTheirMakersClients(t *testing.T) {
	for _, c := range []struct {
		target, script, path string
		count                int64
	}{
		{"hub", "hub_client.js", "/hub", 10},
		{"classic-hub", "classic_client.js", "/signalr", 3},
		{"socketio", "socketio_client.js", "", 4},
		{"chat", "openai_client.js", "/", 1},
	} {
		t.Run(c.target, func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			client := testrig.Start(t, testrig.Node(t, "testdata/"+c.script, "http://"+s.address(webPort)+c.path))
			if status := client.Wait(); status != 0 || s.Count(c.target) != c.count {
				t.Errorf("status %d after %d messages:\n%s", status, s.Count(c.target), client.Output())
			}
		})
	}
}

func TestTheServiceChecksTokens(t *testing.T) {
	base := strings.TrimSuffix(startServer(t).URLs["http"], "/")
	const send, versioned, key = "/api/hubs/chat/:send", "/api/hubs/chat/:send?api-version=2022-06-01", HubAccessKey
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
		got := ask(t, &http.Transport{}, "POST", base+c.path, `{"target":"x","arguments":[]}`, "Authorization: Bearer "+token, "Content-Type: application/json")
		if got.status != c.want {
			t.Errorf("%+v: HTTP %d", c, got.status)
		}
	}
}

func TestTheHubRefusesAVersionGivenTwice(t *testing.T) {
	negotiate := strings.TrimPrefix(startServer(t).URLs["hub"], "signalr+") + "/negotiate?"
	for query, want := range map[string]string{
		"":                                      `"negotiateVersion":0`,
		"negotiateVersion=2":                    `"negotiateVersion":1`,
		"negotiateVersion=1&negotiateVersion=1": `{"error":`,
	} {
		if body := ask(t, &http.Transport{}, "POST", negotiate+query, "").body; !strings.Contains(body, want) {
			t.Errorf("%q: %s, want %s", query, body, want)
		}
	}
}

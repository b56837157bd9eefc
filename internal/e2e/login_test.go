package e2e

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/knee/knee/internal/testrig"
)

// loginPreset is the shop's preset with other keys in the place of its journeys.
func loginPreset(t *testing.T, keys string, changes ...string) string {
	t.Helper()
	preset := shopPreset(t, changes...)
	text, _ := os.ReadFile(preset)
	login, _, _ := strings.Cut(string(text), "journeys:")
	testrig.Check(t, os.WriteFile(preset, []byte(login+keys), 0o600))
	return preset
}

func TestAWebSocketHasItsUsersSessionAndToken(t *testing.T) {
	t.Parallel()
	knee, shop := testrig.NewKnee(t), testrig.StartShop(t, 600)
	preset := loginPreset(t, "bearer: \"{token}\"\nmessage: '{\"buyer\":\"{name}\",\"fill\":\"{payload}\"}'\n")
	url := strings.Replace(shop.URL, "http", "ws", 1) + "/ws"
	got := reportIn(t, knee.OK("run", url, "--preset", preset, "-c", "6", "--interval", "20ms", "-n", "60", "--json", "-")).Targets[0]
	if seen := shop.Counts(); got.Requests.OK != 60 || got.Logins.OK != 6 || seen.Logins != 6 || seen.MixedUp > 0 || len(seen.Buyers) != 6 {
		t.Errorf("knee counted %+v, %+v and %v, and the shop %+v", got.Requests, got.Logins, got.Errors, seen)
	}
	if output := knee.OK("try", url, "--preset", preset); !strings.Contains(output, "* captured token = ***") || !strings.Contains(output, `< {"buyer":`) {
		t.Errorf("knee try must show the login and the echo:\n%s", output)
	}
}

func TestASPNETCoreKnowsEachConnectionsUserAlsoAfterReconnecting(t *testing.T) {
	t.Parallel()
	knee, address := testrig.NewKnee(t), testrig.StartPeer(t, testrig.Dotnet, "../../protocols/signalr/testdata/hub")
	const call = "method: Claim\narguments: '[\"member{user}\"]'\n"
	for name, preset := range map[string]string{
		"cookie": call + `login: [{path: "/signin/Cookies/member{user}", method: POST}]`,
		"token":  call + "bearer: \"{token}\"\ntransport: longpoll\n" + `login: [{path: "/signin/BearerToken/member{user}", method: POST, capture: {token: {json: accessToken}}}]`,
	} {
		result := knee.Run("run", "signalr+http://"+address+"/members?run="+name, "--preset", testrig.WriteFile(t, "hub.yaml", preset),
			"-c", "4", "--think", "20ms", "-n", "60", "--json", "-")
		got := reportIn(t, result.Stdout).Targets[0]
		counted := testrig.GetJSON[struct{ Messages, Deliveries int64 }](t, "http://"+address+"/counts/"+name)
		// The hub counts a false claim as a delivery, and drops a connection at the tenth.
		if counted.Deliveries > 0 || got.Requests.OK < 50 || counted.Messages < got.Requests.OK || got.Connections.Opened < 5 || got.Logins.OK < got.Connections.Opened {
			t.Errorf("with a %s knee counted %+v, %+v, %d connections and %v, and the hub %+v", name, got.Requests, got.Logins, got.Connections.Opened, got.Errors, counted)
		}
	}
}

func TestGRPCLogsInAgainWhenItsTokenIsRefused(t *testing.T) {
	t.Parallel()
	knee, shop := testrig.NewKnee(t), testrig.StartShop(t, 600)
	var mu sync.Mutex
	uses, users := map[string]int{}, map[string]string{}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		mu.Lock()
		defer mu.Unlock()
		given := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), "") }
		login := given("authorization") + given("cookie")
		if uses[login]++; uses[login] == 1 {
			users[login] = given("x-user")
		}
		switch {
		case users[login] != given("x-user") || !strings.Contains(login, "Bearer eyJ") || !strings.Contains(login, "connect.sid="):
			return nil, status.Error(codes.PermissionDenied, "not this user's login")
		case uses[login] > 10:
			return nil, status.Error(codes.Unauthenticated, "expired")
		}
		return handle(ctx, request)
	}))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := testrig.Listen(t)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	preset := loginPreset(t, "bearer: \"{token}\"\n", "path: /", "path: "+shop.URL+"/", "Accept-Encoding: gzip", `X-User: "{name}"`)
	got := reportIn(t, knee.OK("run", "grpc://"+listener.Addr().String(), "--preset", preset, "-u", "5", "-c", "3", "-n", "80", "--json", "-")).Targets[0]
	if got.Requests.OK != 80 || got.Logins.OK < 8 || got.Counters["resent"] < 5 {
		t.Errorf("%+v, %+v, %v, %v", got.Requests, got.Logins, got.Counters, got.Errors)
	}
}

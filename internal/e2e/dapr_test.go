package e2e

import (
	"strings"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

const daprToken = "open-sesame"

// A dapr is the stand-in for a sidecar that wants a token, and a user who has it.
type dapr struct {
	*serve.Server
	knee *testrig.Knee
}

func startDapr(t *testing.T) dapr {
	t.Helper()
	server, knee := loadtest.BuiltIn(t, "dapr-token", daprToken), testrig.NewKnee(t)
	knee.Env = append(knee.Env, "DAPR_API_TOKEN="+daprToken)
	return dapr{server, knee}
}

// run sends 50 requests to each target of a preset.
func (d dapr) run(t *testing.T, preset string, flags ...string) report.Report {
	t.Helper()
	result := d.knee.Run(append([]string{
		"run", "--preset", preset, "--sidecar-watch", d.URLs["metrics"], "--warmup", "0", "-n", "50", "--timeout", "1m", "--json", "-",
	}, flags...)...)
	if strings.Contains(result.Stdout+result.Stderr, daprToken) || result.Stdout == "" {
		t.Fatalf("no report, or one with the token: %+v", result)
	}
	return reportIn(t, result.Stdout)
}

func TestDaprInvocationPresetsPassTheSidecarsRules(t *testing.T) {
	for _, c := range []struct {
		preset, app, sidecar string
		flags                []string
	}{
		{"dapr-http", "dapr-app", "sidecar", nil},
		{"dapr-grpc", "dapr-app-grpc", "sidecar-grpc", nil},
		{"dapr-grpc-proxy", "dapr-app-grpc", "sidecar-grpc", []string{"-X", "knee.Echo/Say", "--size", "1KB"}},
	} {
		t.Run(c.preset, func(t *testing.T) {
			t.Parallel()
			d := startDapr(t)
			r := d.run(t, c.preset, append(c.flags, "--app", d.URLs[c.app], "--sidecar", d.URLs[c.sidecar])...)
			for _, target := range r.Targets {
				if target.Requests.OK != 50 || target.BytesSent < 50<<10 {
					t.Errorf("%s: %+v, %d bytes, %v", target.Label, target.Requests, target.BytesSent, target.Errors)
				}
			}
			if d.Count(c.sidecar) != 50 || d.Count(c.app) != 100 || r.Difference == nil {
				t.Errorf("the sidecar took %d and the application %d", d.Count(c.sidecar), d.Count(c.app))
			}
		})
	}
}

func TestDaprActorsActivatesOneForEachRequest(t *testing.T) {
	t.Parallel()
	d := startDapr(t)
	r := d.run(t, "dapr-actors", "--sidecar", d.URLs["sidecar"])
	if metrics := testrig.Get(t, d.URLs["metrics"]); r.Targets[0].Requests.OK != 50 || !strings.Contains(metrics, "\nknee_actor_activations_total 50\n") {
		t.Errorf("%+v\n%s", r.Targets[0].Requests, metrics)
	}
}

func TestDaprFailuresAreNamed(t *testing.T) {
	t.Parallel()
	d := startDapr(t)
	wantCause := func(cause, preset string, flags ...string) {
		t.Helper()
		r := d.run(t, preset, flags...)
		if last := r.Targets[len(r.Targets)-1]; last.Errors[cause] != 50 || last.Requests.OK != 0 {
			t.Errorf("%s %q: want %q, got %v", preset, flags, cause, last.Errors)
		}
	}
	sidecar := "--sidecar=" + d.URLs["sidecar"]
	overGRPC := []string{"--app", d.URLs["dapr-app-grpc"], "--sidecar", d.URLs["sidecar-grpc"]}
	wantCause("HTTP 200 with header X-DaprErrorResponseHeader", "dapr-actors", sidecar, "--actor-method", "throw")
	wantCause("HTTP 404 ERR_ACTOR_NO_ADDRESS", "dapr-actors", sidecar, "--actor-type", "Other")
	wantCause("HTTP 500 ERR_DIRECT_INVOKE", "dapr-http", sidecar, "--app", d.URLs["dapr-app"], "--app-id", "other")
	d.knee.Env = append(d.knee.Env, "DAPR_API_TOKEN=")
	wantCause("HTTP 401", "dapr-actors", sidecar)
	wantCause("gRPC Unauthenticated: invalid api token", "dapr-grpc", overGRPC...)
}

// nginx takes the sidecar's place, and the extra 300 ms is all that it adds beside its own time.
func TestAddedLatencyThroughNginx(t *testing.T) {
	t.Parallel()
	d := startDapr(t)
	nginx := testrig.StartNginx(t, testrig.NginxConfig{
		Server: "location = /v1.0/invoke/testapp/method/test { proxy_pass " + d.URLs["dapr-app"] + "/echo?delay=300ms; }",
	})
	r := d.run(t, "dapr-http", "--app", d.URLs["dapr-app"], "--sidecar", nginx.URL, "-c", "50")
	direct, proxied := r.Targets[0], r.Targets[1]
	if proxied.Requests.OK != 50 || nginx.Requests() != 50 || proxied.Latency.Min < 297 {
		t.Fatalf("%+v, %+v; nginx took %d", proxied.Requests, proxied.Latency, nginx.Requests())
	}
	if off := float64(*r.Difference.Latency.P90 - (proxied.Latency.P90 - direct.Latency.P90)); off < -0.01 || off > 0.01 {
		t.Errorf("added %v at p90, from %v to %v", *r.Difference.Latency.P90, direct.Latency.P90, proxied.Latency.P90)
	}
}

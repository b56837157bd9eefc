package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func wantDiagnosis(t *testing.T, result testrig.Result, status int, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if result.Status != status || !regexp.MustCompile(pattern).MatchString(result.Stdout) {
			t.Fatalf("want status %d and %q, got %d:\n%s%s", status, pattern, result.Status, result.Stdout, result.Stderr)
		}
	}
}

func TestDoctorWalksTheWayToRedisAndWritesNothing(t *testing.T) {
	t.Parallel()
	ca, knee := testrig.NewCA(t), testrig.NewKnee(t)
	redis := testrig.StartRedisTLS(t, ca, "--requirepass", "hunter22")
	host := strings.Replace(redis.TLSAddr, "127.0.0.1", "localhost", 1)

	wantDiagnosis(t, knee.Run("doctor", "rediss://:hunter22@"+host, "--cacert", ca.CertFile, "--preset", "redis-azure", "--ratio", "1:0", "-c", "20"), 0,
		`(?s)ok +name.*ok +TCP.*ok +round trip.*ok +TLS.*certificate +issued by CN=knee test CA.*ok +login.*ok +request +GET.*ok +open files +needs 44,`)
	if keys := redis.CLI("-a", "hunter22", "dbsize"); keys != "0" {
		t.Errorf("%s keys were written", keys)
	}
	wantDiagnosis(t, knee.Run("doctor", "rediss://"+host), 3, `FAIL +TLS +bad certificate`)
	wrong := knee.Run("doctor", "redis://:hunter23@"+redis.Addr)
	wantDiagnosis(t, wrong, 3, `FAIL +login .*WRONGPASS`)
	if strings.Contains(wrong.Stdout+wrong.Stderr, "hunter23") {
		t.Errorf("the password shows:\n%s", wrong.Stdout)
	}
}

func TestDoctorSendsOneRequest(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	nginx := testrig.StartNginx(t, testrig.NginxConfig{Server: "location /ok { return 200; } location / { return 403; }"})
	wantDiagnosis(t, knee.Run("doctor", nginx.URL+"/ok", "--rate", "1k", "-d", "1m"), 0, `ok +request +GET: status 200`)
	wantDiagnosis(t, knee.Run("doctor", nginx.URL), 3, `FAIL +request +GET: HTTP 403`)
	if log := nginx.Log(); len(log) != 2 {
		t.Errorf("nginx took %q", log)
	}
	wantDiagnosis(t, knee.Run("doctor", "http://"+testrig.Addr(testrig.Port(t))), 3, `FAIL +TCP +connection refused`)
}

func TestDoctorNamesTheLimitsOfThisMachine(t *testing.T) {
	t.Parallel()
	wantDiagnosis(t, testrig.NewKnee(t).Run("doctor", "--ramp", "connections=1..10M/1h"), 1, `FAIL +local ports +needs 10,000,000`, `cores`)
}

package e2e

import (
	"strconv"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

// Forty users at once are more than a pool of two threads can block for.
func TestABlockingHandlerFallsBehindOnASPNET(t *testing.T) {
	t.Parallel()
	args := []string{"run", "--preset", "sync-vs-async", "-u", "40", "--spawn-rate", "1000", "--think", "10ms", "-n", "80", "--json", "-"}
	for i, path := range []string{"/blocking", "/async"} {
		address := testrig.Addr(testrig.Port(t))
		cmd := testrig.Dotnet(t, "testdata/handlers", "--urls", "http://"+address)
		cmd.Env = append(cmd.Env, "DOTNET_PROCESSOR_COUNT=2")
		server := testrig.Start(t, cmd)
		server.WaitListening(address)
		testrig.Get(t, "http://"+address+path+"?ms=1") // so that it has been compiled
		args = append(args, "http://"+address+path+"?ms=300", "--for", "ab"[i:i+1], "--watch", "pid:"+strconv.Itoa(server.PID()))
	}
	r := reportIn(t, testrig.NewKnee(t).OK(args...))
	blocking, async := r.Targets[0], r.Targets[1]
	if blocking.Requests.OK != 80 || async.Requests.OK != 80 || blocking.Latency.Mean <= async.Latency.Mean {
		t.Errorf("blocking %+v, %+v; async %+v, %+v", blocking.Requests, blocking.Latency, async.Requests, async.Latency)
	}
	if peakThreads(blocking) == 0 || peakThreads(async) == 0 {
		t.Errorf("no threads were watched: %+v", blocking.Watched)
	}
}

func peakThreads(target report.TargetReport) (peak float64) {
	for _, series := range target.Watched {
		for _, value := range series.Values {
			if series.Name == "threads" && value != nil {
				peak = max(peak, *value)
			}
		}
	}
	return peak
}

package http

import (
	"fmt"
	nethttp "net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestEndingOnAnotherPageIsPointedOut(t *testing.T) {
	var n, expiring atomic.Int64
	url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		to := map[string]string{
			"/order":  fmt.Sprintf("/login;jsessionid=hunter%d?next=hunter2", n.Add(1)),
			"/folder": "/folder/",
			"/create": fmt.Sprint("/orders/", n.Add(1)),
		}[r.URL.Path]
		if r.URL.Path == "/expiring" && expiring.Add(1) > 5 {
			to = "/login"
		}
		if to != "" {
			nethttp.Redirect(w, r, to, nethttp.StatusFound)
		}
	})
	follow := []string{"location", "true"}
	for _, c := range []struct {
		path  string
		flags []string
		want  string
	}{
		{"/order", follow, "Every successful request for GET /order ended on a redirect to /login, so the figures"},
		{"/order", nil, "Every successful request for GET /order ended on a redirect to /login, which was not followed"},
		{"/expiring", follow, "Each of the last 25 successful requests for GET /expiring ended on a redirect to /login, so"},
		{"/order", []string{"expect-status", "302"}, ""},
		{"/folder", follow, ""},
		{"/create", follow, ""},
	} {
		workload := loadtest.Workload(t, Protocol, url+c.path, c.flags...)
		target := loadtest.Requests(t, workload, 30, loadtest.Closed(1, 1))
		totals := protocol.Totals{Stats: target.Total}
		for _, counter := range counters {
			totals.Counters = append(totals.Counters, loadtest.Counter(target, counter.Name))
		}
		if got := strings.Join(workload.Describe().Advise(totals), "|"); !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s %v: got %q, want %q", c.path, c.flags, got, c.want)
		}
		controller := loadtest.Workload(t, Protocol, url+c.path, c.flags...)
		if got := controller.Describe().Advise(totals); strings.HasPrefix(c.want, "Every") && len(got) != 1 {
			t.Errorf("%s %v: a fleet is told %q", c.path, c.flags, got)
		}
	}
}

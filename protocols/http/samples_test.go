package http

import (
	"bytes"
	"compress/gzip"
	"fmt"
	nethttp "net/http"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestFailuresKeepTheStartOfTheirReply(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
			switch n := r.URL.Query().Get("n"); n {
			case "2":
				w.Header().Set("X-Error", "yes")
				fmt.Fprint(w, "fine, but for the header")
			case "30":
				w.Header().Set("Content-Encoding", "gzip")
				w.WriteHeader(nethttp.StatusBadGateway)
				packed := gzip.NewWriter(w)
				_, _ = packed.Write(bytes.Repeat([]byte("no upstream "), 1000))
				_ = packed.Close()
			case "40", "50":
				fmt.Fprint(w, "sold out at ", n)
			default:
				fmt.Fprint(w, "fine")
			}
		})
		w := loadtest.Workload(t, Protocol, url+"/?n={seq}", append(version, "expect-body", "fine", "fail-on-header", "X-Error")...)
		var lines []string
		for _, sample := range loadtest.Requests(t, w, 60, loadtest.Closed(1, 1)).FailureSamples {
			lines = append(lines, fmt.Sprintf("%.37s", sample.Line))
			if sample.Cause == "HTTP 502" && !strings.HasSuffix(sample.Reply, "\n[the start of over 1 KB]") {
				t.Errorf("the reply is %q", sample.Reply)
			}
		}
		// Nothing was being kept when the 40th failed.
		want := "GET /?n=2 → fine, but for the header|GET /?n=30 → no upstream no upstream |GET /?n=40|GET /?n=50 → sold out at 50"
		if got := strings.Join(lines, "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

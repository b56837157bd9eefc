package doctor

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/dial"
)

func TestAShortTimeoutDoesNotFailConnections(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	url, err := dial.ParseURL(server.URL, plan.Schemes())
	if err != nil {
		t.Fatal(err)
	}
	check := TargetCheck{Timeout: time.Nanosecond, Found: func(f Finding) { t.Log(f) }}
	if !check.checkHosts(t.Context(), url) {
		t.Error("the server was not reached")
	}
}

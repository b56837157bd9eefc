package signalr

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/fanout"
)

func TestTokensFromTheEnvironment(t *testing.T) {
	const key = "ZXhhbXBsZS1vbmx5LW5vdC1hLXJlYWwta2V5LTAwMDA="
	s, _ := loadtest.Settings(Protocol, "serverless", "true", "scenario", "broadcast")
	built, err := s.Workload(protocol.Target{URL: "signalr+https://azure/Chat", Inputs: option.Recorded{Env: map[string]string{
		"Azure__SignalR__ConnectionString": " endpoint = https://demo.example/ ;ACCESSKEY=" + key + ";Port=8443;ClientEndpoint=http://front.example/base/",
	}}})
	testrig.Check(t, err)
	service := built.(*workload).service
	if client, server := service.clientURL().String(), service.server.String(); client != "http://front.example/base/client/?hub=chat" || server != "https://demo.example:8443" {
		t.Error(client, server)
	}
	claims := jwt.MapClaims{}
	_, err = jwt.ParseWithClaims(service.clientTokens(7)(), claims, func(*jwt.Token) (any, error) { return []byte(key), nil }, jwt.WithExpirationRequired())
	if err != nil || claims["aud"] != "https://demo.example/client/?hub=chat" || claims["nameid"] != "cli7" {
		t.Error(claims, err)
	}
	if secrets := built.Describe().Secrets; len(secrets) != 1 || secrets[0] != key {
		t.Error(secrets)
	}
}

func FuzzConnectionString(f *testing.F) {
	f.Add("Endpoint=https://[::1]:1/;AccessKey=a=;Port=2;Version=1.0")
	f.Fuzz(func(t *testing.T, text string) {
		if fields, err := parseConnectionString(text); err == nil {
			if s, err := newService(fields); err == nil && (len(s.key) == 0 || s.client.Host == "" || s.server.Host == "") {
				t.Errorf("%q gave %+v", text, s)
			}
		}
	})
}

func TestUnitsNeeded(t *testing.T) {
	for _, c := range []struct {
		flags       []string
		connections int
		in, out     float64
		want        string
	}{
		{[]string{"scenario", "broadcast", "size", "20KB"}, 100_000, 0.2, 20_000, "needs 100 units, for its connections. That is by Microsoft's guide to Azure SignalR Service, for 100,000 connections, 0.004 MB/s in and 400 MB/s out."},
		{[]string{"scenario", "connection"}, 50_000, 50_000, 50_000, "needs 300 units, for its routing"},
		{[]string{"scenario", "connection"}, 100_000, 20_000, 20_000, "needs 100 units"},
		{[]string{"scenario", "echo"}, 1000, 1001, 1001, "needs 1 unit."},
		{[]string{"scenario", "echo"}, 1001, 1, 1, "needs 2 units, for its connections"},
		{[]string{"scenario", "echo", "size", "100"}, 10, 5000, 5000, "needs 3 units, for its inbound bandwidth. That is by Microsoft's guide to Azure SignalR Service, for 10 connections, 5 MB/s in"},
		{[]string{"scenario", "broadcast"}, 10_000, 2, 20_000, "needs 10 units"},
		{[]string{"scenario", "broadcast"}, 10_000, 3, 30_000, "needs 20 units, for its outbound bandwidth"},
		{[]string{"scenario", "group"}, 50_000, 10_000, 100_000, "needs 50 units"},
		{[]string{"scenario", "group"}, 50_000, 15_000, 150_000, "needs 200 units, for its routing"},
		{[]string{"scenario", "user", "access-key", "key"}, 1000, 400, 400, "needs 2 units, for its routing"},
		{[]string{"scenario", "echo=499,broadcast"}, 1000, 1000, 2998, "needs 2 units, for its outbound bandwidth"},
		{[]string{"scenario", "echo"}, 100, 2125, 2125, "needs 3 units, for its inbound bandwidth"},
		{[]string{"scenario", "hold"}, 11_000, 0, 0, "needs 20 units, for its connections"},
		{[]string{"scenario", "hold"}, 2_000_000, 0, 0, "more than the largest size"},
	} {
		totals := protocol.Totals{Measured: 100 * time.Second, Connections: c.connections, Counters: make([]int64, len(fanout.Counters()))}
		totals.Counters[fanout.Inbound], totals.Stats.Deliveries = int64(100*c.in), stats.Deliveries{Expected: int64(100 * c.out)}
		advice := loadtest.Workload(t, Protocol, "signalr+https://host/chat", c.flags...).Describe().Advise(totals)
		if len(advice) != 1 || !strings.Contains(advice[0], c.want) {
			t.Errorf("%v: %q, want %q", c.flags, advice, c.want)
		}
	}
}

package signalr

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func startBuiltIn(t *testing.T, secure bool) *serve.Server {
	t.Parallel()
	return loadtest.BuiltIn(t, "tls", fmt.Sprint(secure))
}

// startFront puts a handler before the built-in hub, and returns its address as a target.
func startFront(t *testing.T, front func(w http.ResponseWriter, r *http.Request, hub http.Handler)) string {
	behind, _ := url.Parse(startBuiltIn(t, false).URLs["http"])
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind) }, ErrorHandler: func(http.ResponseWriter, *http.Request, error) {}}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(w, r, proxy) }))
	t.Cleanup(server.Close)
	return "signalr+" + server.URL
}

func TestMessagePackAndTLS(t *testing.T) {
	for _, transport := range []string{"websocket", "longpoll"} {
		for scenario, audience := range audiences {
			t.Run(transport+"/"+scenario, func(t *testing.T) {
				server := startBuiltIn(t, true)
				flags := scenarioFlags(scenario, "transport", transport, "hub-protocol", "messagepack", "insecure", "true", "size", "40KB")
				allOK(t, loadtest.Start(t, loadtest.Workload(t, Protocol, server.URLs["hub"], flags...), twelve).Wait(), 30*audience)
				if got := server.Count("hub"); got != 30+1 {
					t.Errorf("the hub counted %d", got)
				}
			})
		}
	}
}

func TestLargeMessages(t *testing.T) {
	for i, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			flags := []string{"transport", transport, "hub-protocol", []string{messagePack, "json", messagePack}[i], "size", "300KB"}
			allOK(t, loadtest.Start(t, loadtest.Workload(t, Protocol, startBuiltIn(t, false).URLs["hub"], flags...), twelve).Wait(), 0)
		})
	}
}

func TestServerless(t *testing.T) {
	for i, api := range []string{"2022-06-01", "2024-12-01", "v1"} {
		for scenario, audience := range map[string]int64{"broadcast": 12, "group": 4, "connection": 1, "user": 1} {
			t.Run(api+"/"+scenario, func(t *testing.T) {
				server := startBuiltIn(t, false)
				endpoint, _ := url.Parse(server.URLs["http"])
				file := testrig.WriteFile(t, "secret", fmt.Sprintf("Endpoint=http://127.0.0.1;Port=%s;AccessKey=%s;Version=1.0;\n", endpoint.Port(), serve.HubAccessKey))
				flags := scenarioFlags(scenario, "connection-string", file, "rest-api", api, "transport", transports[i], "rest-reconnect", fmt.Sprint(i == 0))
				allOK(t, loadtest.Start(t, loadtest.Workload(t, Protocol, "signalr+https://azure/Chat", flags...), twelve).Wait(), 30*audience)
				if got := server.Count("hub"); got != 30+1 {
					t.Errorf("the hub counted %d", got)
				}
			})
		}
	}
}

func TestAWrongKeyEndsTheRun(t *testing.T) {
	w := loadtest.Workload(t, Protocol, startBuiltIn(t, false).URLs["hub"], "access-key", "not-the-key", "scenario", "broadcast")
	loadtest.CannotStart(t, w, "HTTP 401")
}

func TestAThrottledSendFailsAndExpectsNothing(t *testing.T) {
	var sends atomic.Int64
	front := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/api/") && sends.Add(1)%2 == 0 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		hub.ServeHTTP(w, r)
	})
	config := twelve
	config.Threads = 3
	target := loadtest.Start(t, loadtest.Workload(t, Protocol, front+"/chat", "access-key", serve.HubAccessKey, "scenario", "broadcast"), config).Wait()
	if total := target.Total; total.Requests.Failed != 15 || total.Deliveries != (stats.Deliveries{Expected: 180, Received: 180}) ||
		target.Errors[0].Text != "throttled: HTTP 429 on REST send" {
		t.Errorf("%+v, %+v, %v", total.Requests, total.Deliveries, target.Errors)
	}
	if sample := target.FailureSamples[0]; !strings.HasPrefix(sample.Reply, "HTTP/1.1 429") || !strings.Contains(sample.Request, "Authorization: ***\n") {
		t.Errorf("%+v", sample)
	}
}

// The front is an application that redirects with a token, and a load balancer
// that gives each client a cookie.
func TestRedirectsTokensAndCookies(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			var clients atomic.Int64
			var owners sync.Map
			front := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
				cookie, _ := r.Cookie("affinity")
				switch token := r.Header.Get("Authorization"); {
				case r.URL.Path == "/app/negotiate" && token == "Bearer mine" && r.URL.Query().Get("a") == "b":
					fmt.Fprintf(w, `{"url":"http://%s/hub?asrs.op=x&%s","accessToken":"theirs","availableTransports":[]}`, r.Host, r.URL.RawQuery)
					return
				case token != "Bearer theirs" || r.URL.Query().Get("asrs.op") != "x" || (cookie == nil) != (r.URL.Path == "/hub/negotiate"):
					t.Errorf("%s %s with %v", r.Method, r.URL, r.Header)
				case cookie == nil:
					http.SetCookie(w, &http.Cookie{Name: "affinity", Value: fmt.Sprint(clients.Add(1)), Path: "/"})
					r.URL.RawQuery = "" // an old server answers in version 0
				default:
					if owner, _ := owners.LoadOrStore(cookie.Value, r.URL.Query().Get("id")); owner != r.URL.Query().Get("id") {
						t.Errorf("two connections share the cookie %s", cookie.Value)
					}
				}
				hub.ServeHTTP(w, r)
			})
			w := loadtest.Workload(t, Protocol, front+"/app?a=b", "header", "Authorization: Bearer mine", "transport", transport)
			allOK(t, loadtest.Start(t, w, twelve).Wait(), 0)
		})
	}
}

func TestCredentialsDoNotLeaveTLSAndOmittedHeadersAreNotSent(t *testing.T) {
	plain := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
		if sent := r.Header.Get("Authorization") + r.Header.Get("Cookie") + r.Header.Get("User-Agent"); sent != "" {
			t.Errorf("%s got %s", r.URL, sent)
		}
		hub.ServeHTTP(w, r)
	})
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"url":"%s/hub"}`, strings.TrimPrefix(plain, "signalr+"))
	}))
	defer secure.Close()
	w := loadtest.Workload(t, Protocol, "signalr+"+secure.URL, "insecure", "true", "bearer", "mine", "header", "Cookie: a=b", "header", "User-Agent:")
	allOK(t, loadtest.Start(t, w, twelve).Wait(), 0)
}

func TestNegotiationsThatEndTheRun(t *testing.T) {
	t.Parallel()
	for want, answer := range map[string]string{
		"does not offer WebSockets":   `{"Url":"/signalr","ConnectionToken":"t","ConnectionId":"c","ProtocolVersion":"1.2"}`,
		"refused: *** has expired":    `{"error":"my-secret-token has expired"}`,
		"redirected 100 times":        `{"url":"/again"}`,
		"not an HTTP URL":             `{"url":"file:///etc/passwd"}`,
		"does not offer json over":    `{"connectionId":"c","availableTransports":[{"transport":"LongPolling","transferFormats":["Text"]}]}`,
		"not a SignalR hub's":         `<html>`,
		"(check the path)":            `{"connectionId":"` + strings.Repeat("x", 1<<20),
		"throttled: HTTP 429 on nego": "",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if answer == "" {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			_, _ = io.WriteString(w, answer)
		}))
		loadtest.CannotStart(t, loadtest.Workload(t, Protocol, "signalr+"+server.URL, "header", "Authorization: Bearer my-secret-token"), want)
		server.Close()
	}
}

func TestAnswersThatAreNotHTTPAreNotQuoted(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]error{
		"SSH-2.0 quoted\r\n":                               errNotHTTP,
		"HTTP/1.1 200 OK\r\n\x01quoted\r\n\r\n":            errNotHTTP,
		"HTTP/1.1 302 Found\r\nLocation: %zz\r\n\r\n":      errNotHTTP,
		"HTTP/1.1 200 OK\r\n" + strings.Repeat("x", 1<<20): errLongHeaders,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, answer)
				_ = conn.Close()
			}
		}))
		failure := loadtest.CannotStart(t, loadtest.Workload(t, Protocol, "signalr+"+server.URL), want.Error())
		if server.Close(); !strings.HasSuffix(failure, want.Error()) {
			t.Errorf("%.40q: %q, want %q", answer, failure, want)
		}
	}
}

func TestLoginsShareOneLimitOnUnfinishedMessages(t *testing.T) {
	url := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, "{") // the handshake's answer never ends
		} else if strings.HasSuffix(r.URL.Path, "negotiate") {
			hub.ServeHTTP(w, r)
		}
	})
	w := loadtest.Workload(t, Protocol, url+"/hub", "transport", "longpoll").(*workload)
	w.heldByLogins.Store(maxHeld)
	if failure := loadtest.CannotStart(t, w, errTooMuch.Error()); !strings.HasSuffix(failure, errTooMuch.Error()) || w.heldByLogins.Load() != maxHeld {
		t.Errorf("%q, and %d bytes were not given back", failure, w.heldByLogins.Load()-maxHeld)
	}
}

func TestCookiesAreKeptAsABrowserKeepsThem(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			front := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
				const want = `route={"node":"a b"}; cart[0]=é; mine=1`
				if r.URL.Path == "/hub/negotiate" {
					w.Header()["Set-Cookie"] = []string{`route={"node":"a b"}`, "cart[0]=é; Path=/hub", "other=1; Path=/elsewhere"}
				} else if got := r.Header["Cookie"]; len(got) != 1 || got[0] != want {
					t.Errorf("%s with the cookies %q", r.Method, got)
				}
				hub.ServeHTTP(w, r)
			})
			w := loadtest.Workload(t, Protocol, front+"/hub", "header", "Cookie: route=old; mine=1", "transport", transport)
			allOK(t, loadtest.Start(t, w, twelve).Wait(), 0)
		})
	}
}

func TestASilentHubIsReportedAtTheStart(t *testing.T) {
	w := loadtest.Workload(t, Protocol, startBuiltIn(t, false).URLs["hub"], "method", "LeaveGroup", "callback", "Heard")
	loadtest.Start(t, w, engine.Config{Timeout: 2 * time.Second}).Fails("took LeaveGroup, but no Heard came back")
}

func TestWrongSettingsNameTheirFix(t *testing.T) {
	loadtest.Refuses(t, Protocol, "signalr+https://host/chat", map[string][]string{
		"carry only text":              {"transport", "sse", "hub-protocol", "messagepack"},
		"only --transport websocket":   {"transport", "longpoll", "skip-negotiation", "true"},
		"at least 60":                  {"scenario", "broadcast", "size", "30"},
		"give a JSON array":            {"method", "Say", "arguments", `{"a":1}`},
		"name the client method":       {"scenario", "broadcast", "method", "Say"},
		"needs {payload}":              {"scenario", "broadcast", "arguments", "[1]"},
		"whom a message is for":        {"scenario", "connection", "method", "Say", "callback", "Heard"},
		"describe one scenario":        {"scenario", "echo,group", "method", "Say"},
		"cannot send to a user":        {"scenario", "user"},
		"give a plain name":            {"method", `a"b`},
		"clients invoke nothing":       {"access-key", "key"},
		"name a file that holds":       {"connection-string", "Endpoint=https://host;AccessKey=hunter2"},
		"is for other.example, not":    {"connection-string", testrig.WriteFile(t, "s", "Endpoint=https://other.example;AccessKey=hunter2")},
		"Entra":                        {"connection-string", testrig.WriteFile(t, "s", "Endpoint=https://host;AuthType=azure.msi")},
		"no AccessKey":                 {"connection-string", testrig.WriteFile(t, "s", "Endpoint=https://host")},
		"with each name once":          {"connection-string", testrig.WriteFile(t, "s", "AccessKey=hunter2;accesskey=hunter2")},
		"its Endpoint must be a URL":   {"connection-string", testrig.WriteFile(t, "s", "Endpoint=hunter2;AccessKey=hunter2")},
		"leave out --skip-negotiation": {"access-key", "key", "scenario", "group", "skip-negotiation", "true"},
	})
}

func FuzzNegotiation(f *testing.F) {
	f.Add(`{"url":"https://other/hub?a=b","accessToken":"t"}`)
	f.Add(`{"negotiateVersion":1,"connectionId":"c","connectionToken":"t","availableTransports":[{"transport":"WebSockets","transferFormats":["Text"]}]}`)
	f.Fuzz(func(t *testing.T, answer string) {
		var n negotiation
		if json.Unmarshal([]byte(answer), &n) != nil {
			return
		}
		c := webClient{address: &url.URL{Scheme: "http", Host: "host", Path: "/hub"}, header: http.Header{}}
		_ = c.follow(n)
		_ = c.useConnection(n, &settings{transport: webSocket})
		if head := c.address.Host + c.address.RequestURI() + c.headers(c.address).Get("Authorization"); strings.ContainsAny(head, "\r\n") {
			t.Errorf("%q would break a request", head)
		}
	})
}

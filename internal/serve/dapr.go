package serve

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// The names in Dapr's own performance tests, and its default limits.
const (
	daprAppID     = "testapp"
	daprActorType = "DemoActorTimer"
	daprDeniedID  = "denied" // an app ID that the access policy denies
	daprMaxBody   = 4 << 20
	daprMaxHeader = 4 << 10
)

// A sidecar stands in for Dapr's. It is as strict about requests, and forwards
// them to an application over a real connection, but in one hop where Dapr has two.
type sidecar struct {
	*Server
	api     *http.ServeMux
	client  *http.Transport
	appGRPC *grpc.ClientConn
	actors  actors
}

func (s *Server) newSidecar() (*sidecar, error) {
	conn, err := grpc.NewClient("passthrough:///"+s.address(appGRPCPort),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	d := &sidecar{
		Server: s, api: http.NewServeMux(), appGRPC: conn,
		client: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		actors: actors{active: map[string]*actor{}, activations: &s.gauges.activations},
	}
	s.stops = append(s.stops, d.client.CloseIdleConnections, func() { _ = conn.Close() })
	go d.actors.sweep(s.ctx)
	for _, verb := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		d.api.HandleFunc(verb+" /v1.0/actors/{type}/{id}/method/{method}", d.invokeActorHTTP)
	}
	return d, nil
}

// A daprError is an error from the sidecar itself, not from the application.
type daprError struct {
	status  int
	Code    string `json:"errorCode"`
	Message string `json:"message"`
}

func invokeError(status int, message string) *daprError {
	return &daprError{status, "ERR_DIRECT_INVOKE", message}
}

func (e *daprError) write(w http.ResponseWriter) { writeJSON(w, e.status, e) }

func (d *sidecar) admits(token string) bool {
	return d.config.DaprToken == "" || token == d.config.DaprToken
}

func (d *sidecar) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v1.0/healthz" || r.URL.Path == "/v1.0/healthz/outbound" {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	d.sites[daprHTTPPort].count.Add(1)
	var header bytes.Buffer
	_ = r.Header.Write(&header)
	_, route := d.api.Handler(r)
	switch {
	case header.Len() > daprMaxHeader:
		http.Error(w, "the headers are too large", http.StatusRequestHeaderFieldsTooLarge)
	case !d.admits(r.Header.Get("dapr-api-token")):
		http.Error(w, "invalid api token", http.StatusUnauthorized)
	case route != "":
		d.api.ServeHTTP(w, r)
	default:
		d.invokeHTTP(w, r)
	}
}

// callee finds the application and its method, in the order in which Dapr looks.
func callee(r *http.Request) (id, method string) {
	if id := r.Header.Get("dapr-app-id"); id != "" {
		return id, r.URL.Path
	}
	if user, id, _ := r.BasicAuth(); user == "dapr-app-id" {
		return id, r.URL.Path
	}
	if rest, ok := strings.CutPrefix(r.URL.Path, "/v1.0/invoke/"); ok {
		id, method, _ = strings.Cut(rest, "/method/")
	}
	return id, method
}

func checkCallee(id, method string) *daprError {
	switch app := strings.TrimSuffix(id, ".default"); {
	case id == "":
		return invokeError(http.StatusNotFound, "the request names no app id")
	case method == "":
		return invokeError(http.StatusBadRequest, "the request names no method")
	case app == daprDeniedID:
		return invokeError(http.StatusForbidden, "the access policy denies this call")
	case app != daprAppID:
		return invokeError(http.StatusInternalServerError, fmt.Sprintf("no address for app id %.40q", id))
	}
	return nil
}

func (d *sidecar) invokeHTTP(w http.ResponseWriter, r *http.Request) {
	id, method := callee(r)
	if err := checkCallee(id, method); err != nil {
		err.write(w)
		return
	}
	for _, refused := range []string{"%2F", "%5C", "%2E"} {
		if strings.Contains(strings.ToUpper(cmp.Or(r.URL.RawPath, r.URL.EscapedPath())), refused) {
			invokeError(http.StatusBadRequest, "a method must not contain "+refused).write(w)
			return
		}
	}
	body, ok := readBody(w, r, daprMaxBody)
	if !ok {
		return
	}
	forward := d.appRequest(r.Method, method, body).WithContext(r.Context())
	forward.URL.RawQuery, forward.Header = r.URL.RawQuery, r.Header.Clone()
	forward.Header.Del("dapr-app-id")
	forward.Header.Del("dapr-api-token")
	forward.Header.Set("dapr-caller-app-id", "knee")
	forward.Header.Set("dapr-caller-namespace", "default")
	forward.Header.Set("dapr-callee-app-id", daprAppID)
	response, err := d.client.RoundTrip(forward)
	if err != nil {
		invokeError(http.StatusInternalServerError, "the application is unreachable").write(w)
		return
	}
	defer response.Body.Close()
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

func (d *sidecar) appRequest(verb, method string, body []byte) *http.Request {
	// NewRequest cannot fail: net/http has validated the verb, and the address is a listener's.
	request, _ := http.NewRequest(verb, "http://"+d.address(appHTTPPort), bytes.NewReader(body))
	request.URL.Path = path.Clean("/" + method)
	return request
}

// newDaprApp is the application: the callee of Dapr's tests, an echo, and an actor host.
func newDaprApp(s *countedTarget) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, header ...string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			s.count.Add(1)
			for _, name := range header {
				w.Header().Set(name, "true")
			}
		})
	}
	handle("/test")
	handle("PUT /actors/{type}/{id}/method/noOp")
	handle("PUT /actors/{type}/{id}/method/throw", actorErrorHeader)
	mux.Handle("/echo", newEcho(s))
	return mux
}

package signalr

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/cookie"
	"github.com/knee/knee/protocols/internal/httphead"
)

const maxResponse = 256 << 10

var (
	errLongHeaders = errors.New("the answer has over 256 KB of headers")
	errNotHTTP     = errors.New("the answer is not valid HTTP (check the scheme and port)")
)

// defaultHeaders go with every request, as those of Microsoft's clients do. A web
// application firewall refuses a request without the first two, and the third makes
// cookie authentication answer 401 instead of redirecting to a login page.
var defaultHeaders = http.Header{"User-Agent": {"knee"}, "Accept": {"*/*"}, "X-Requested-With": {"XMLHttpRequest"}}

// A webClient is the HTTP side of one connection. It has its own sockets and
// cookies, so that a load balancer sees each connection as a separate client.
type webClient struct {
	*http.Client
	address *url.URL
	header  http.Header
	token   func() string // nil unless the bearer token replaces the user's

	contentType string // of a send

	mu      sync.Mutex // a poll and a send run at the same time
	cookies cookie.Jar
}

func (w *workload) newWebClient(slot int) (*webClient, error) {
	address, header, err := w.HandshakeRequest(w.SlotValues(slot))
	if err != nil {
		return nil, err
	}
	c := &webClient{Client: &http.Client{Transport: w.newTransport(slot)}, address: address, header: header}
	c.CheckRedirect, c.contentType = refuseRedirect, "text/plain;charset=UTF-8"
	if w.settings.hubProtocol == messagePack {
		c.contentType = "application/octet-stream"
	}
	if w.service != nil {
		c.address, c.token = w.service.clientURL(), w.service.clientTokens(slot)
	}
	return c, nil
}

// refuseRedirect leaves HTTP redirects to negotiation, which moves the whole connection.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func (w *workload) newTransport(slot int) *http.Transport {
	dialer := func(secure bool) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, w.Run.Timeout())
			defer cancel()
			link, err := w.open(ctx, slot, address, secure)
			return link.Socket, err
		}
	}
	return &http.Transport{
		DialContext: dialer(false), DialTLSContext: dialer(true),
		DisableCompression: true, MaxResponseHeaderBytes: maxResponse,
	}
}

// open dials a host:port. The target's own address is spread over its hosts and ports by slot.
func (w *workload) open(ctx context.Context, slot int, address string, secure bool) (protocol.Link, error) {
	call := dial.Options{Slot: slot, TLS: secure, Plain: !secure}
	if !strings.EqualFold(address, w.URL.Servers[0].Address()) {
		call.Address = address
	}
	if host, _, _ := net.SplitHostPort(address); !strings.EqualFold(host, w.URL.Hostname()) {
		call.ServerName = host // --sni is for the target
	}
	return w.Dialer.Dial(ctx, call)
}

func hostPort(u *url.URL) string {
	if u.Scheme == "https" {
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
}

// headers returns the user's headers with the current token, and the cookies for an address.
func (c *webClient) headers(address *url.URL) http.Header {
	header := defaultHeaders.Clone()
	maps.Copy(header, c.header.Clone())
	if c.token != nil {
		header.Set("Authorization", "Bearer "+c.token())
	}
	given := strings.Join(header["Cookie"], "; ")
	header.Del("Cookie")
	c.mu.Lock()
	defer c.mu.Unlock()
	if value := c.cookies.Append(nil, []byte(given), cookieURL(address), time.Now()); len(value) > 0 {
		header.Set("Cookie", string(value))
	}
	return header
}

func (c *webClient) keepCookies(address *url.URL, response *http.Response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range response.Header["Set-Cookie"] {
		c.cookies.Set([]byte(line), cookieURL(address), time.Now())
	}
}

func cookieURL(u *url.URL) cookie.URL {
	return cookie.URL{Host: strings.ToLower(u.Hostname()), Path: []byte(u.EscapedPath()), Secure: u.Scheme == "https", Backend: true}
}

func (c *webClient) do(ctx context.Context, method string, address *url.URL, accept string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the hub's address is not a URL")
	}
	request.Header = c.headers(address)
	request.Host = request.Header.Get("Host")
	if accept != "" {
		request.Header.Set("Accept", accept)
	}
	if body != nil {
		request.Header.Set("Content-Type", c.contentType)
	}
	response, err := roundTrip(c.Client, request)
	if err == nil {
		c.keepCookies(address, response)
	}
	return response, err
}

// roundTrip replaces net/http's errors about a malformed response. They quote it with escapes,
// so redaction would miss a secret.
func roundTrip(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if err == nil {
		return response, nil
	}
	switch cause := protocol.Cause(err); {
	case strings.Contains(cause, "headers exceeded"):
		return nil, errLongHeaders
	case strings.Contains(cause, `"`) && strings.HasPrefix(cause, "net/http:"), strings.HasPrefix(cause, "failed to parse Location"):
		return nil, errNotHTTP
	}
	return nil, err
}

// finish reads the rest of a response, so that its socket can be used again.
func finish(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxResponse)
	_ = response.Body.Close()
}

// refusedBy is a refusal that can show the response.
func refusedBy(step string, response *http.Response) error {
	return httphead.Refused(refusal(step, response.StatusCode), response)
}

// refusal words an unwanted status in answer to a step.
func refusal(step string, status int) error {
	if status == http.StatusTooManyRequests {
		return fmt.Errorf("throttled: HTTP 429 on %s", step)
	}
	hint := ""
	switch {
	case status == http.StatusUnauthorized:
		hint = " (check the token or access key)"
	case status == http.StatusNotFound && step == "negotiate":
		hint = " (no hub at this path: give the one that the server's MapHub names, as /signalrbench is for Microsoft's benchmark)"
	case status == http.StatusNotFound && !strings.HasPrefix(step, "REST"):
		hint = " (the server does not know the connection: behind a load balancer, sessions must be sticky)"
	case status == http.StatusInternalServerError && step == "negotiate":
		hint = " (an application behind Azure SignalR Service answers so while it has no link to the service)"
	case status/100 == 3:
		hint = " (make the address that it redirects to the target)"
	}
	return fmt.Errorf("%s: HTTP %d %s%s", step, status, http.StatusText(status), hint)
}

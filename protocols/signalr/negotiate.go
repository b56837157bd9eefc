package signalr

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
)

const (
	maxRedirects = 100 // as in Microsoft's clients
	maxResponse  = 256 << 10
)

var (
	errClassic     = errors.New("this is a classic ASP.NET SignalR 2 server, and knee speaks only ASP.NET Core SignalR")
	errLongHeaders = errors.New("the answer has over 256 KB of headers")
	errNotHTTP     = errors.New("the answer is not valid HTTP (check the scheme and port)")
)

// A webClient is the HTTP side of one connection. It has its own sockets and
// cookies, so that a load balancer sees a client of its own.
type webClient struct {
	*http.Client
	address *url.URL
	header  http.Header
	token   func() string // nil unless the bearer token replaces the user's
}

func (w *workload) newWebClient(seat int) (*webClient, error) {
	address, header, err := w.Opening(w.SeatValues(seat))
	if err != nil {
		return nil, err
	}
	c := &webClient{Client: &http.Client{Transport: w.newTransport(seat)}, address: address, header: header}
	c.Jar = newJar()
	c.CheckRedirect = refuseRedirect
	if w.service != nil {
		c.address, c.token = w.service.clientURL(), w.service.clientTokens(seat)
	}
	return c, nil
}

// refuseRedirect follows no HTTP redirect: the connection would not, after negotiation.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func (w *workload) newTransport(seat int) *http.Transport {
	dialer := func(secure bool) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, w.run.Timeout())
			defer cancel()
			link, err := w.open(ctx, seat, address, secure)
			return link.Socket, err
		}
	}
	return &http.Transport{
		DialContext: dialer(false), DialTLSContext: dialer(true),
		DisableCompression: true, MaxResponseHeaderBytes: maxResponse,
	}
}

// open dials a host:port. The target's own stands for the seat's share of its ports and hosts.
func (w *workload) open(ctx context.Context, seat int, address string, secure bool) (protocol.Link, error) {
	call := dial.Call{Seat: seat, TLS: secure, Plain: !secure}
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

// headers returns the user's headers with the current token.
func (c *webClient) headers() http.Header {
	header := c.header.Clone()
	if c.token != nil {
		header.Set("Authorization", "Bearer "+c.token())
	}
	return header
}

func (c *webClient) do(ctx context.Context, method string, address *url.URL, accept string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the hub's address is not a URL")
	}
	request.Header = c.headers()
	request.Host = request.Header.Get("Host")
	if accept != "" {
		request.Header.Set("Accept", accept)
	}
	return roundTrip(c.Client, request)
}

// roundTrip rewords net/http's complaints about an answer. They quote it, in a form
// in which a secret would not be recognised.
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
	case status/100 == 3:
		hint = " (make the address that it redirects to the target)"
	}
	return fmt.Errorf("%s: HTTP %d %s%s", step, status, http.StatusText(status), hint)
}

type negotiation struct {
	Error               string
	ProtocolVersion     json.RawMessage
	URL                 string
	AccessToken         string
	NegotiateVersion    int
	ConnectionID        string
	ConnectionToken     string
	AvailableTransports []offer
}

type offer struct {
	Transport       string
	TransferFormats []string
}

var transportNames = map[transport]string{webSocket: "WebSockets", serverSent: "ServerSentEvents", longPolling: "LongPolling"}

// negotiate follows redirects, points the client at its connection, and returns that one's public id.
func (c *webClient) negotiate(ctx context.Context, s *settings) (id string, err error) {
	for range maxRedirects {
		n, err := c.askToConnect(ctx)
		switch {
		case err != nil:
			return "", err
		case n.ProtocolVersion != nil:
			return "", errClassic
		case n.Error != "":
			return "", errors.New("negotiate refused: " + redact.Hide(n.Error, redact.HeaderSecrets("Authorization:"+c.headers().Get("Authorization"))...))
		case n.URL == "":
			return n.ConnectionID, c.adopt(n, s)
		}
		if err := c.redirect(n); err != nil {
			return "", err
		}
	}
	return "", errors.New("negotiate: redirected 100 times")
}

func (c *webClient) askToConnect(ctx context.Context) (n negotiation, err error) {
	address := withQuery(c.address.JoinPath("negotiate"), "negotiateVersion=1")
	response, err := c.do(ctx, http.MethodPost, address, "", nil)
	if err != nil {
		return n, err
	}
	defer finish(response)
	if response.StatusCode != http.StatusOK {
		return n, refusal("negotiate", response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxResponse)).Decode(&n) != nil {
		return n, cmp.Or(ctx.Err(), errNoHub)
	}
	return n, nil
}

var errNoHub = errors.New("negotiate: the answer is not a SignalR hub's (check the path)")

func (c *webClient) redirect(n negotiation) error {
	next, err := c.address.Parse(n.URL)
	if err != nil || next.Scheme != "http" && next.Scheme != "https" {
		return errors.New("negotiate: redirected to something that is not an HTTP URL")
	}
	if next.Host != c.address.Host {
		c.header.Del("Host")
	}
	if next.Path == "" {
		next.Path = "/"
	}
	if c.address = next; n.AccessToken != "" {
		if !httpguts.ValidHeaderFieldValue(n.AccessToken) {
			return errors.New("negotiate: the access token holds a control character")
		}
		c.token = func() string { return n.AccessToken }
	}
	return nil
}

func (c *webClient) adopt(n negotiation, s *settings) error {
	// The id goes into messages and paths as it is.
	if n.ConnectionID == "" || !plainID(n.ConnectionID) {
		return errNoHub
	}
	format := "Text"
	if s.hubProtocol == messagePack {
		format = "Binary"
	}
	if !slices.ContainsFunc(n.AvailableTransports, func(o offer) bool {
		return o.Transport == transportNames[s.transport] && slices.Contains(o.TransferFormats, format)
	}) {
		return fmt.Errorf("the hub does not offer %s over %s: choose another --transport", s.hubProtocol, s.transport)
	}
	key := n.ConnectionID
	if n.NegotiateVersion >= 1 {
		key = n.ConnectionToken
	}
	c.address = withQuery(c.address, "id="+url.QueryEscape(key))
	return nil
}

func plainID(id string) bool {
	return len(id) <= 256 && !strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' })
}

func withQuery(u *url.URL, pair string) *url.URL {
	longer := *u
	longer.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+pair, "&")
	return &longer
}

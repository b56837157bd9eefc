package signalr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/redact"
)

const maxRedirects = 100 // as in Microsoft's clients

var (
	errClassic    = errors.New("this is a classic ASP.NET SignalR 2 server")
	errRedirected = errors.New("negotiate: redirected 100 times")
	errNoHub      = errors.New("negotiate: the answer is not a SignalR hub's (check the path)")
)

type negotiation struct {
	Error               string
	ProtocolVersion     *json.RawMessage // only a classic server has it
	URL                 string
	AccessToken         string
	NegotiateVersion    int
	ConnectionID        string
	ConnectionToken     string
	AvailableTransports []transportOffer
}

type transportOffer struct {
	Transport       string
	TransferFormats []string
}

var transportNames = map[transport]string{webSocket: "WebSockets", serverSent: "ServerSentEvents", longPolling: "LongPolling"}

// negotiate follows redirects, points the client at its connection, and returns that one's public id.
func (c *webClient) negotiate(ctx context.Context, s *settings) (id string, err error) {
	for range maxRedirects {
		n, err := c.postNegotiate(ctx)
		switch {
		case err != nil:
			return "", err
		case n.ProtocolVersion != nil:
			return "", errClassic
		case n.Error != "":
			return "", c.negotiationRefused(n.Error)
		}
		if err := c.follow(n); err != nil {
			return "", err
		}
		if n.URL == "" {
			return n.ConnectionID, c.useConnection(n, s)
		}
	}
	return "", errRedirected
}

func (c *webClient) negotiationRefused(reason string) error {
	return errors.New("negotiate refused: " + redact.Hide(reason, redact.HeaderSecrets("Authorization:"+c.headers(c.address).Get("Authorization"))...))
}

func (c *webClient) postNegotiate(ctx context.Context) (n negotiation, err error) {
	response, err := c.do(ctx, http.MethodPost, negotiateURL(c.address), "", nil)
	if err != nil {
		return n, err
	}
	defer finish(response)
	if moved := c.movedTo(response); moved != nil {
		if moved.Hostname() != c.address.Hostname() { // as in .NET and browsers, credentials stay with their host
			c.dropCredentials()
		}
		return negotiation{URL: moved.String()}, nil
	}
	if response.StatusCode != http.StatusOK {
		return n, refusedBy("negotiate", response)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxResponse)).Decode(&n) != nil {
		return n, cmp.Or(ctx.Err(), errNoHub)
	}
	return n, nil
}

// negotiateURL adds the version only if the query lacks it. Azure's SDK copies the
// client's query into its redirect, and ASP.NET Core refuses a version given twice.
func negotiateURL(hub *url.URL) *url.URL {
	address := hub.JoinPath("negotiate")
	for name := range address.Query() {
		if strings.EqualFold(name, "negotiateVersion") {
			return address
		}
	}
	return withQuery(address, "negotiateVersion=1")
}

// movedTo returns the hub's address if an HTTP redirect keeps the POST, as that of
// UseHttpsRedirection does, and does not give up TLS.
func (c *webClient) movedTo(response *http.Response) *url.URL {
	if response.StatusCode != http.StatusTemporaryRedirect && response.StatusCode != http.StatusPermanentRedirect {
		return nil
	}
	next, err := response.Location()
	if err != nil || !strings.HasSuffix(next.Path, "/negotiate") || c.address.Scheme == "https" && next.Scheme != "https" {
		return nil
	}
	next.Path, next.RawPath = strings.TrimSuffix(next.Path, "negotiate"), strings.TrimSuffix(next.RawPath, "negotiate")
	if !strings.HasSuffix(c.address.Path, "/") {
		next.Path, next.RawPath = strings.TrimSuffix(next.Path, "/"), strings.TrimSuffix(next.RawPath, "/")
	}
	return next
}

// follow applies the token and the redirect URL of a negotiate response. Either may be absent.
func (c *webClient) follow(n negotiation) error {
	if !httpguts.ValidHeaderFieldValue(n.AccessToken) {
		return errors.New("negotiate: the access token holds a control character")
	}
	next, err := c.address.Parse(n.URL)
	if err != nil || next.Scheme != "http" && next.Scheme != "https" {
		return errors.New("negotiate: redirected to something that is not an HTTP URL")
	}
	if c.address.Scheme == "https" && next.Scheme == "http" {
		c.dropCredentials() // they were given for TLS, and would cross the network in the clear
	}
	if n.AccessToken != "" {
		c.token = func() string { return n.AccessToken }
	}
	if next.Host != c.address.Host {
		c.header.Del("Host")
	}
	next.Path = cmp.Or(next.Path, "/")
	c.address = next
	return nil
}

func (c *webClient) dropCredentials() {
	c.token = nil
	c.header.Del("Authorization")
	c.header.Del("Cookie")
}

func (c *webClient) useConnection(n negotiation, s *settings) error {
	// The id goes into messages and paths as it is.
	if n.ConnectionID == "" || !plainID(n.ConnectionID) {
		return errNoHub
	}
	format := "Text"
	if s.hubProtocol == messagePack {
		format = "Binary"
	}
	if !slices.ContainsFunc(n.AvailableTransports, func(o transportOffer) bool {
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

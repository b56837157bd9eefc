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
	"strings"
	"time"
)

const (
	classicVersion = "2.1"
	benchmarkHub   = "signalrbench"
	formType       = "application/x-www-form-urlencoded; charset=UTF-8"
	// All aborts at the end of a run share abortTimeout, and maxAborts sockets.
	abortTimeout, maxAborts = 3 * time.Second, 64
)

var classicTransports = map[transport]string{webSocket: "webSockets", serverSent: "serverSentEvents", longPolling: "longPolling"}

// A classicSession is one connection to a classic server.
type classicSession struct {
	web       *webClient // its address has the connection's token
	hub       string
	keptAlive bool // the server sends keep-alives
	started   bool // it has said that the transport is ready
}

type classicNegotiation struct {
	ConnectionToken, ConnectionID   string
	TryWebSockets                   bool
	KeepAliveTimeout                *float64
	RedirectURL, AccessToken, Error string
}

// negotiateClassic follows redirects, and returns the session and its public id.
func (c *webClient) negotiateClassic(ctx context.Context, s *settings) (session *classicSession, id string, err error) {
	switch {
	case s.hubProtocol == messagePack:
		return nil, "", errors.New("a classic ASP.NET SignalR 2 server speaks only JSON: leave out --hub-protocol")
	case s.stream:
		return nil, "", errors.New("a classic ASP.NET SignalR 2 server has no streaming methods: leave out --stream")
	}
	session = &classicSession{web: c, hub: cmp.Or(s.classicHub, benchmarkHub)}
	hubs := url.Values{"clientProtocol": {classicVersion}, "connectionData": {`[{"name":"` + session.hub + `"}]`}}.Encode()
	c.contentType = formType
	for range maxRedirects {
		var n classicNegotiation
		c.address = withQuery(c.address, hubs)
		if err := session.ask(ctx, "negotiate", &n); err != nil {
			return nil, "", err
		}
		switch {
		case n.Error != "":
			return nil, "", c.negotiationRefused(n.Error)
		case n.RedirectURL != "":
			if err := c.follow(negotiation{URL: n.RedirectURL, AccessToken: n.AccessToken}); err != nil {
				return nil, "", err
			}
			continue
		case n.ConnectionToken == "" || n.ConnectionID == "" || !plainID(n.ConnectionID):
			return nil, "", errNoHub
		case s.transport == webSocket && !n.TryWebSockets:
			return nil, "", errors.New("this classic server does not offer WebSockets: choose --transport sse or longpoll")
		}
		session.keptAlive = n.KeepAliveTimeout != nil
		c.address = withQuery(c.address, url.Values{"transport": {classicTransports[s.transport]}, "connectionToken": {n.ConnectionToken}}.Encode())
		return session, n.ConnectionID, nil
	}
	return nil, "", errRedirected
}

// request makes one of the protocol's requests, and returns a response of status 200.
func (c *classicSession) request(ctx context.Context, method, step, accept string, form url.Values) (*http.Response, error) {
	var body []byte
	if form != nil {
		body = []byte(form.Encode())
	}
	response, err := c.web.do(ctx, method, c.web.address.JoinPath(step), accept, body)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer finish(response)
	if err = refusedBy("/"+step, response); step == "negotiate" && response.StatusCode == http.StatusInternalServerError {
		err = fmt.Errorf("a classic server with no hub named %s answers so (see --hub): %w", c.hub, err)
	}
	return nil, err
}

func (c *classicSession) ask(ctx context.Context, step string, answer any) error {
	response, err := c.request(ctx, http.MethodGet, step, "", nil)
	if err != nil {
		return err
	}
	defer finish(response)
	if json.NewDecoder(io.LimitReader(response.Body, maxResponse)).Decode(answer) != nil {
		return cmp.Or(ctx.Err(), errors.New(step+": the answer is not a classic SignalR server's (check the path)"))
	}
	return nil
}

// start has the hub run its OnConnected.
func (c *classicSession) start(ctx context.Context) error {
	var answer struct{ Response string }
	if err := c.ask(ctx, "start", &answer); err != nil {
		return err
	}
	if !strings.EqualFold(answer.Response, "started") {
		return errors.New("start: the hub did not start the connection")
	}
	return nil
}

// abort ends a connection. Without it the server would keep it in its groups for 30 s.
func (w *workload) abort(c *classicSession) {
	ctx, cancel := context.WithTimeout(context.Background(), abortTimeout)
	defer cancel()
	defer c.web.CloseIdleConnections()
	select {
	case w.aborting <- struct{}{}:
	case <-ctx.Done():
		return
	}
	if response, err := c.request(ctx, http.MethodPost, "abort", "", url.Values{}); err == nil {
		finish(response)
	}
	<-w.aborting
}

// A classicCodec is a codec whose CleanUp sends the classic protocol's abort request.
type classicCodec struct{ *codec }

func (c classicCodec) CleanUp() { c.abort(c.classic) }

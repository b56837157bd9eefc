package signalr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
)

// maxRESTConnections limits the sockets that a stalled service can tie up.
const maxRESTConnections = 4096

var errTooManySends = errors.New(protocol.CauseOwnLimit + "4,096 REST sends at once: lower the load, or add agents")

// A restCall is a request to the service's data plane. Its path is below the hub's.
type restCall struct {
	what, method, path string
	body               []byte
}

type notFound struct{ error }

func (e notFound) Unwrap() error { return e.error }

func (w *workload) newRESTClient() *http.Client {
	transport := w.newTransport(0)
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = maxRESTConnections, maxRESTConnections
	transport.IdleConnTimeout, transport.DisableKeepAlives = 30*time.Second, w.settings.restReconnect
	return &http.Client{Transport: transport, CheckRedirect: refuseRedirect}
}

var restAudiences = map[fanout.Scenario]string{fanout.Group: "/groups/", fanout.User: "/users/", fanout.Connection: "/connections/"}

func (w *workload) restSend(scenario fanout.Scenario, to, arguments []byte) restCall {
	call := restCall{what: "REST send", method: http.MethodPost}
	call.body = fmt.Appendf(nil, `{"target":"%s","arguments":%s}`, w.hub.callback, arguments)
	if prefix, ok := restAudiences[scenario]; ok {
		call.path = prefix + url.PathEscape(string(to))
	}
	if w.settings.restAPI != "v1" {
		call.path += "/:send"
	}
	return call
}

// joinByREST tries again while the service does not know the connection, which it
// may list a moment after the handshake.
func (w *workload) joinByREST(ctx context.Context, group, id string) error {
	call := restCall{what: "REST group join", method: http.MethodPut, path: "/groups/" + group + "/connections/" + url.PathEscape(id)}
	for pause := 20 * time.Millisecond; ; pause *= 4 {
		err := w.callREST(ctx, call)
		if _, unknown := errors.AsType[notFound](err); !unknown || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

func (w *workload) callREST(ctx context.Context, call restCall) error {
	path, query := "/api/hubs/"+w.service.hub+call.path, "?api-version="+w.settings.restAPI
	if w.settings.restAPI == "v1" {
		path, query = "/api/v1/hubs/"+w.service.hub+call.path, ""
	}
	request, err := http.NewRequestWithContext(ctx, call.method, w.service.server.String()+path+query, bytes.NewReader(call.body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+w.service.signToken(path, ""))
	request.Header.Set("Content-Type", "application/json")
	response, err := roundTrip(w.rest, request)
	if err != nil {
		return err
	}
	defer finish(response)
	switch {
	case response.StatusCode/100 == 2:
		return nil
	case response.StatusCode == http.StatusNotFound:
		return notFound{refusedBy(call.what, response)}
	}
	return refusedBy(call.what, response)
}

// sendNow fails if all connections are busy, since a wait for one would count as the target's latency.
func (w *workload) sendNow(ctx context.Context, call restCall) error {
	defer w.restSends.Add(-1)
	if w.restSends.Add(1) > maxRESTConnections {
		return errTooManySends
	}
	return w.callREST(ctx, call)
}

// sendByREST sends the worker's arguments. HTTP 202 does not end the request: it
// ends at its first delivery, or with a refusal.
func (k *worker) sendByREST(r *protocol.Request, sent *fanout.Message) {
	call, id, seq := k.restSend(k.Scenarios.Mix[r.Op].Scenario, sent.To, k.arguments), r.ID, sent.Seq
	fanout.CountInbound(k.Shard, r, len(call.body))
	go func() {
		ctx, cancel := context.WithTimeout(k.ctx, k.Run.Timeout())
		defer cancel()
		if err := k.sendNow(ctx, call); err != nil && ctx.Err() == nil {
			k.Shard.Post(func() {
				if r := k.Shard.Find(id); r != nil {
					k.Tracker.Withdraw(seq)
					k.restError = err
					k.Shard.Fail(r, protocol.Cause(err))
					k.restError = nil
				}
			})
		}
	}()
}

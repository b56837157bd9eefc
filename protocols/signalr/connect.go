package signalr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
)

// A client is a connection before the engine has it. Its methods block.
type client struct {
	*workload
	messageReader
	link    protocol.Link
	buffers splitBuffers
	id      string
	calls   int
}

// connect returns once the hub delivers to the connection.
func (w *workload) connect(ctx context.Context, slot int) (*client, error) {
	web, err := w.newWebClient(slot)
	if err != nil {
		return nil, err
	}
	c := &client{workload: w, buffers: w.newSplitBuffers(&w.heldByLogins)}
	if !w.settings.skipNegotiation {
		err = c.negotiate(ctx, web)
	}
	if err == nil {
		err = c.openTransport(ctx, web, slot)
	}
	if err != nil {
		web.CloseIdleConnections()
		return nil, err
	}
	err = dial.During(ctx, c.link.Socket, func() error {
		if err := c.handshake(ctx); err != nil {
			return err
		}
		return c.joinAudience(ctx, slot)
	})
	if c.classic != nil && err != nil {
		go w.abort(c.classic)
	} else if c.classic != nil && c.framed {
		web.CloseIdleConnections()
	}
	c.records.charge(&c.buffers, 0) // from here on it counts against the shard's limit
	return c, err
}

// negotiate learns from the first answer which generation of SignalR the server is.
func (c *client) negotiate(ctx context.Context, web *webClient) (err error) {
	if !c.isClassic.Load() {
		if c.id, err = web.negotiate(ctx, c.settings); !errors.Is(err, errClassic) {
			return err
		}
		c.isClassic.Store(true)
	}
	c.classic, c.id, err = web.negotiateClassic(ctx, c.settings)
	return err
}

func (c *client) openTransport(ctx context.Context, web *webClient, slot int) (err error) {
	if c.framed = c.settings.transport == webSocket; !c.framed && c.classic != nil {
		c.link.Socket = c.openClassicStream(ctx, c.classic)
		return nil
	} else if !c.framed {
		c.link.Socket, err = openStream(ctx, web, c.settings.transport)
		return err
	}
	address := web.address
	if c.classic != nil {
		address = address.JoinPath("connect")
	}
	web.CloseIdleConnections()
	if c.link, err = c.open(ctx, slot, hostPort(web.address), web.address.Scheme == "https"); err != nil {
		return err
	}
	err = dial.During(ctx, c.link.Socket, func() (err error) {
		c.link.Early, err = frame.Upgrade(c.link.Socket, address, web.headers(address), nil)
		return err
	})
	if status, ok := errors.AsType[frame.StatusError](err); ok && (c.id != "" || status == http.StatusTooManyRequests) {
		told, _ := errors.AsType[*protocol.TranscribedError](err)
		told.Err = refusal("the WebSocket upgrade", int(status))
	}
	return err
}

func (c *client) send(records []byte) error {
	_, err := c.link.Socket.Write(c.wrap(records))
	return err
}

// await reads until done, and passes each message to take.
func (c *client) await(take func(message), done func() bool) (err error) {
	c.link.Early, err = frame.Await(c.link.Socket, c.link.Early, func(data []byte) (int, bool, error) {
		used, err := c.read(c.workload, &c.buffers, frame.BlockingWriter{Socket: c.link.Socket}, data, func(m message, _ int) {
			if m.calls([]byte("OnConnected")) && c.id == "" {
				c.id = c.firstString(m.arguments)
			}
			take(m)
		})
		return used, done(), err
	})
	return err
}

func (c *client) firstString(arguments []byte) string {
	var text []byte
	if c.settings.hubProtocol == messagePack && len(arguments) > 0 {
		text = (&packReader{rest: arguments[1:]}).text()
	} else if len(arguments) > 2 {
		if value, _ := cutValue(inside(arguments)); len(value) > 0 {
			text = rawString(value)
		}
	}
	return string(text)
}

func (c *client) handshake(ctx context.Context) error {
	if c.classic != nil {
		if err := c.await(func(message) {}, func() bool { return c.classic.started }); err != nil {
			return err
		}
		return c.classic.start(ctx)
	}
	handshake := fmt.Appendf(nil, `{"protocol":%q,"version":1}%c`, c.settings.hubProtocol, recordSeparator)
	if err := c.send(handshake); err != nil {
		return err
	}
	return c.await(func(message) {}, func() bool { return c.records.handshaken })
}

// begin invokes a method and returns the id of its completion.
func (c *client) begin(method string, arguments []byte) (id string, err error) {
	c.calls++
	id = fmt.Sprint("setup", c.calls)
	return id, c.send(c.appendInvocation(c.workload, nil, []byte(id), method, arguments))
}

// invoke waits for a method's completion, and returns its result if that is a string.
func (c *client) invoke(method string, arguments []byte) (result string, refused, err error) {
	id, err := c.begin(method, arguments)
	if err != nil {
		return "", nil, err
	}
	completed := false
	err = c.await(func(m message) {
		if m.kind == completion && string(m.id) == id {
			if completed, result = true, string(m.result); m.failed {
				refused = errors.New(m.problem)
			}
		}
	}, func() bool { return completed })
	return result, refused, err
}

// joinAudience joins the slot's group, and learns the connection's id. A hub answers the handshake before it
// registers the connection. Only a completion, even one for an unknown method, proves that broadcasts will arrive
// and that any greeting has passed.
func (c *client) joinAudience(ctx context.Context, slot int) error {
	group := fanout.AppendGroupName(nil, c.Scenarios.GroupOf(slot))
	if c.service != nil {
		if c.hub.join == "" {
			return nil
		}
		return c.joinByREST(ctx, string(group), c.id)
	}
	if c.hub.join != "" {
		if _, refused, err := c.invoke(c.hub.join, fmt.Appendf(nil, "[%q]", group)); err != nil {
			return err
		} else if refused != nil {
			return fmt.Errorf("the hub refused %s (see --join-method): %w", c.hub.join, refused)
		}
	}
	needsID := c.Scenarios.Has(fanout.Connection)
	if c.Scenarios.FansOut() && c.hub.join == "" || c.hub.byOrder() || needsID && c.id == "" {
		id, _, err := c.invoke("GetConnectionId", []byte("[]"))
		if err != nil {
			return err
		}
		c.id = cmp.Or(c.id, id)
	}
	if needsID && (c.id == "" || !plainID(c.id)) {
		return errors.New("this hub tells a connection its id only in negotiation: leave out --skip-negotiation")
	}
	return nil
}

func (c *client) close() {
	c.records.release(&c.buffers)
	if c.framed {
		frame.BlockingWriter{Socket: c.link.Socket}.Write(frame.CloseFrame(ws.StatusNormalClosure))
	}
	_ = c.link.Socket.Close()
	if c.classic != nil {
		c.abort(c.classic)
	}
}

package socketio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
)

const (
	joinID = 0 // the acknowledgements of requests are numbered from 1
	// joinWait is how long to wait before concluding that a server does not acknowledge joins.
	joinWait = 3 * time.Second
)

// What is known of whether the server acknowledges the join event.
const (
	joinsUnknown = iota
	joinsAcknowledged
	joinsUnacknowledged
)

// A client is a connection before the engine has it. Its methods block.
type client struct {
	*workload
	packetReader
	socket net.Conn
	early  []byte
	step   string // what it is waiting for

	id      string
	silence time.Duration // the longest silence allowed: pingInterval plus pingTimeout
}

// split turns address into the Engine.IO URL, and returns its path as the namespace, as Socket.IO's client does.
func (w *workload) split(address *url.URL) (namespace string) {
	path := "/" + strings.TrimPrefix(w.settings.path, "/")
	if !strings.HasSuffix(path, "/") {
		path += "/"
	}
	// A path equal to --path, as copied from a browser's developer tools, is no namespace.
	if address.Path != "/" && strings.TrimSuffix(address.Path, "/")+"/" != path {
		namespace = address.Path + ","
	}
	query := address.Query()
	query.Set("EIO", "4")
	query.Set("transport", "websocket")
	address.Path, address.RawPath, address.RawQuery = path, "", query.Encode()
	return namespace
}

func (k *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	c := &client{workload: k.workload}
	link, err := k.Open(ctx, slot.Index, func(link *protocol.Link, address *url.URL, headers http.Header, values *realtime.Values) (err error) {
		c.socket, c.namespace = link.Socket, k.split(address)
		if c.early, err = frame.Upgrade(link.Socket, address, headers, nil); err != nil {
			return explainRefusal(err)
		}
		err = c.logIn(values)
		link.Early, link.Codec = c.early, k.newCodec(c, slot.Index)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) && c.step != "" {
		err = fmt.Errorf("the server did not %s in time", c.step)
	}
	return link, err
}

func explainRefusal(err error) error {
	status, refused := errors.AsType[frame.StatusError](err)
	switch {
	case status == http.StatusBadRequest:
		return fmt.Errorf("%w (the server must be Socket.IO 3 or later, and allow the websocket transport)", err)
	case status == http.StatusNotFound, !refused && protocol.Cause(err) == protocol.CauseClosed:
		return fmt.Errorf("no Socket.IO server answered at --path: %s", protocol.Cause(err))
	}
	return err
}

func (c *client) logIn(values *realtime.Values) error {
	if err := c.open(); err != nil {
		return err
	}
	if err := c.connect(values.Append(nil, &c.auth)); err != nil {
		return err
	}
	for i := range c.firstEvents {
		c.send(values.Append(appendHead(nil, event, c.namespace), &c.firstEvents[i]))
	}
	if c.joins() {
		return c.join(fanout.AppendGroupName(nil, values.Group))
	}
	if c.Scenarios.FansOut() || len(c.firstEvents) > 0 {
		return c.ping(func(part) {})
	}
	return nil
}

func (c *client) send(message []byte) {
	frame.BlockingWriter{Socket: c.socket}.Write(frame.New(ws.OpText, message))
}

// await reads until done. take is shown the first part of each packet.
func (c *client) await(step string, take func(part), done func() bool) (err error) {
	c.step = step
	c.early, err = frame.Await(c.socket, c.early, func(data []byte) (int, bool, error) {
		used, err := c.read(frame.BlockingWriter{Socket: c.socket}, data, func(p part) error {
			if p.first {
				take(p)
			}
			return nil
		})
		return used, done(), err
	})
	return err
}

func (c *client) open() error {
	var session struct{ PingInterval, PingTimeout float64 }
	opened := false
	err := c.await("open a session", func(p part) {
		opened = opened || c.packet.engine == engineOpen && json.Unmarshal(p.Data, &session) == nil
	}, func() bool { return opened })
	c.silence = time.Duration(min(session.PingInterval+session.PingTimeout, 1e9)) * time.Millisecond
	return err
}

func (c *client) connect(auth []byte) error {
	c.send(append(appendHead(nil, connect, c.namespace), auth...))
	var answer struct{ SID, Message string }
	var kind byte
	err := c.await("accept the connection to its namespace", func(p part) {
		if kind == 0 && (c.packet.kind == connect || c.packet.kind == connectError) {
			kind = c.packet.kind
			_ = json.Unmarshal(p.Data, &answer) // fails, harmlessly, on an answer longer than maxHead
		}
	}, func() bool { return kind != 0 })
	switch c.id = answer.SID; {
	case err != nil:
		return err
	case kind == connectError && answer.Message == "Invalid namespace":
		return errors.New("the server has no such namespace: that is the target's path, and the server's own is --path")
	case kind == connectError:
		return errors.New("the server refused the connection (see --auth): " + cmp.Or(answer.Message, "no reason given"))
	case c.id == "":
		return errors.New("the server gave the socket no id: knee speaks to Socket.IO 3 and later")
	case quote(c.id) != `"`+c.id+`"`: // it goes into messages as it is
		return errBadPacket
	}
	return nil
}

// ping returns when the server has read all that was sent.
func (c *client) ping(take func(part)) error {
	c.frames.Ponged = false
	frame.BlockingWriter{Socket: c.socket}.Write(frame.New(ws.OpPing, nil))
	return c.await("answer a WebSocket ping", take, func() bool { return c.frames.Ponged })
}

// join enters a room. A server may acknowledge the join, or join at once and never
// acknowledge. The first connections find out which, and the rest rely on that.
func (c *client) join(room []byte) error {
	c.send(fmt.Appendf(appendID(appendHead(nil, event, c.namespace), joinID), "[%s,%q]", quote(c.settings.joinEvent), room))
	joined := false
	take := func(part) { joined = joined || c.packet.kind == ack }
	for began, pause := time.Now(), time.Millisecond; c.joining.Load() != joinsAcknowledged; pause = min(2*pause, 100*time.Millisecond) {
		if err := c.ping(take); err != nil {
			return err
		}
		if joined {
			c.joining.Store(joinsAcknowledged)
			return nil
		}
		if time.Since(began) > joinWait {
			c.joining.CompareAndSwap(joinsUnknown, joinsUnacknowledged)
		}
		if c.joining.Load() == joinsUnacknowledged {
			return nil
		}
		time.Sleep(pause)
	}
	return c.await("acknowledge --join-event", take, func() bool { return joined })
}

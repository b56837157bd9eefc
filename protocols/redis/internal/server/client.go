package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/knee/knee/protocols/redis/internal/resp"
)

// adminLimit is the most that a reply to INFO or CLUSTER SLOTS may declare.
const adminLimit = 16 << 20

// silence keeps go-redis's log from corrupting the dashboard.
var silence = sync.OnceFunc(logging.Disable)

// A Client is go-redis on one connection. It retries nothing, and never dials again.
type Client struct {
	*goredis.Client
	Socket *LimitedConn
}

// NewClient puts go-redis on a socket from Dial. limit is as in resp.Reader. A
// command waits as long as its context allows, or until Close.
func (n *Node) NewClient(ctx context.Context, socket net.Conn, limit int64) (*Client, error) {
	silence()
	limited := &LimitedConn{Conn: socket, reader: resp.Reader{Limit: limit}}
	protocol := 2
	if n.connector.Login.RESP3 {
		protocol = 3
	}
	c := &Client{Socket: limited, Client: goredis.NewClient(&goredis.Options{
		Addr:                     "dialled:0", // with the real address, go-redis closes the connection on some redirects
		Dialer:                   func(context.Context, string, string) (net.Conn, error) { return limited, nil },
		Protocol:                 protocol,
		MaxRetries:               -1,
		ReadTimeout:              -1,
		ContextTimeoutEnabled:    true,
		ConnMaxIdleTime:          -1,
		PoolSize:                 1,
		PipelinePoolSize:         -1,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})}
	// go-redis sends its handshake with the first command. This keeps it out of the first request's latency.
	err := c.within(ctx, func() error { return translate(c.Do(ctx, "HELLO").Err()) })
	if err != nil && (!IsRefusal(err) || limited.Closed.Load()) {
		_ = c.Close()
		return nil, err
	}
	limited.Sent.Store(0)
	limited.Received.Store(0)
	return c, nil
}

// within closes the socket when ctx ends, since go-redis obeys deadlines but not cancellation.
func (c *Client) within(ctx context.Context, work func() error) error {
	defer context.AfterFunc(ctx, func() { _ = c.Socket.Close() })()
	if err := work(); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// Close closes the connection.
func (c *Client) Close() error {
	_ = c.Socket.Close()
	return c.Client.Close()
}

// An Admin sends commands such as INFO to a node, on a connection that it opens on demand.
// It is for one goroutine at a time.
type Admin struct {
	Node   *Node
	client *Client
}

// Ask runs a question and returns its error, with an error reply as an ErrorReply.
func (a *Admin) Ask(ctx context.Context, timeout time.Duration, question func(context.Context, *goredis.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if a.client == nil {
		link, err := a.Node.Dial(ctx, 0)
		if err != nil {
			return err
		}
		if a.client, err = a.Node.NewClient(ctx, link.Socket, adminLimit); err != nil {
			return err
		}
	}
	err := a.client.within(ctx, func() error { return translate(question(ctx, a.client.Client)) })
	if a.client.Socket.Closed.Load() {
		a.Close()
	}
	return err
}

// Close closes the connection, if there is one.
func (a *Admin) Close() {
	if a.client != nil {
		_ = a.client.Close()
		a.client = nil
	}
}

// translate turns an error reply that go-redis returned into an ErrorReply.
func translate(err error) error {
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		return ErrorReply(new(ErrorGrouper).Cause([]byte(reply.Error())))
	}
	return err
}

// A LimitedConn is the socket under go-redis. That library allocates whatever length a
// reply declares, so replies are held to knee's limits before it sees them.
type LimitedConn struct {
	net.Conn
	Sent, Received atomic.Int64
	Closed         atomic.Bool

	reader resp.Reader
	line   []byte // the start of a line whose end has not come
}

func (c *LimitedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.Received.Add(int64(n))
	data := p[:n]
	if len(c.line) > 0 {
		c.line = append(c.line, data...)
		data = c.line
	}
	for complete := true; complete; {
		var used int
		var bad error
		if used, complete, bad = c.reader.Next(data); bad != nil {
			return 0, bad
		}
		data = data[used:]
	}
	c.line = append(c.line[:0], data...)
	return n, err
}

func (c *LimitedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.Sent.Add(int64(n))
	return n, err
}

// Close closes the socket and notes that.
func (c *LimitedConn) Close() error {
	c.Closed.Store(true)
	return c.Conn.Close()
}

// Package server reaches the Redis servers of a target and logs in to them.
package server

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/redis/internal/resp"
)

// A Conn is a blocking connection, for the work that comes before the load.
type Conn struct {
	Socket net.Conn
	Pushes bool // as in resp.Reader
	reader resp.Reader
	buffer []byte
	unread []byte // the end of buffer
}

// Exchange sends requests and hands each of their replies to got, until that
// returns an error. On any error the connection is closed.
func (c *Conn) Exchange(ctx context.Context, requests []byte, replies int, got func(i int, reply *resp.Reply) error) error {
	c.reader.Pushes = c.Pushes
	return dial.During(ctx, c.Socket, func() error {
		// A server that refuses a connection says why and closes it, perhaps before the write.
		_, writeErr := c.Socket.Write(requests)
		for i := range replies {
			if err := c.next(); err != nil {
				return err
			}
			if err := got(i, &c.reader.Reply); err != nil {
				return err
			}
		}
		return writeErr
	})
}

// Unread returns what has come behind the last reply.
func (c *Conn) Unread() []byte { return c.unread }

func (c *Conn) next() error {
	for {
		used, complete, err := c.reader.Next(c.unread)
		if c.unread = c.unread[used:]; complete || err != nil {
			return err
		}
		c.buffer = slices.Grow(append(c.buffer[:0], c.unread...), 1024)
		n, err := c.Socket.Read(c.buffer[len(c.buffer):cap(c.buffer)])
		if c.unread = c.buffer[:len(c.buffer)+n]; n == 0 && err != nil {
			return err
		}
	}
}

// An ErrorReply is the server's refusal of a command.
type ErrorReply string

func (r ErrorReply) Error() string { return string(r) }

// Refused returns the error of a reply, if it is one.
func Refused(_ int, reply *resp.Reply) error {
	if reply.Failed {
		return ErrorReply(new(ErrorGrouper).Cause(reply.Message))
	}
	return nil
}

// IsRefusal reports whether err is an error reply with one of these codes, or with
// any if none is given.
func IsRefusal(err error, codes ...string) bool {
	refusal, ok := errors.AsType[ErrorReply](err)
	return ok && (len(codes) == 0 || slices.ContainsFunc(codes, func(code string) bool { return HasCode([]byte(refusal), code) }))
}

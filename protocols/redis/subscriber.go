package redis

import (
	"context"
	"errors"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
)

// A message comes as three strings: its kind, its channel and its payload. The notice that
// a subscription has ended has a number in place of the third.
const stringsInMessage = 3

var errUnsubscribed = errors.New("the server ended a subscription, as it does when a sharded channel moves")

// A subscriber is the codec of a connection that has subscribed to channels.
type subscriber struct {
	receiver
	strings, payload int // of the push being read
}

func newSubscriber(ctx context.Context, conn *server.Conn, r receiver, channels []string) (protocol.Codec, error) {
	verb := "SUBSCRIBE"
	if r.sharded {
		verb = "SSUBSCRIBE"
	}
	s := &subscriber{receiver: r}
	s.reader.Pushes, s.reader.Watch = true, s.watch
	return s, conn.Exchange(ctx, resp.AppendCommand(nil, append([]string{verb}, channels...)...), len(channels), server.Refused)
}

func (s *subscriber) watch(_ int, part []byte, last bool) {
	if s.strings == stringsInMessage-1 {
		if s.payload += len(part); s.tracker != nil {
			s.tracker.Scan(&s.member, part)
		}
	}
	if last {
		s.strings++
	}
}

func (s *subscriber) Receive(_ protocol.Conn, data []byte) (used int, err error) {
	for used < len(data) {
		n, complete, err := s.reader.Next(data[used:])
		if used += n; !complete {
			return used, err
		}
		switch reply := &s.reader.Reply; {
		case reply.Failed:
			return used, errors.New(s.refusal(reply.Message, &s.grouper))
		case reply.Elements == 0: // the answer to AUTH
		case s.strings < stringsInMessage:
			return used, errUnsubscribed
		case s.tracker != nil:
			s.tracker.Received(&s.member, s.payload)
		default:
			fanout.CountOutbound(s.shard, nil, s.payload)
		}
		s.strings, s.payload = 0, 0
	}
	return used, nil
}

func (s *subscriber) Tick(c protocol.Conn) error {
	// In RESP2 a subscriber may not send AUTH, so a renewed password needs a new connection.
	if login := s.login.Current(); s.moved() || login != s.login && !login.RESP3 {
		c.Retire()
	} else if login != s.login {
		s.login = login
		c.Write(login.AppendAuth(nil))
	}
	return nil
}

func (s *subscriber) Leave(protocol.Conn) bool { return s.tracker == nil || s.tracker.Leave(&s.member) }

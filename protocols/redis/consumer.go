package redis

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const (
	entriesPerRead = 100
	maxEntryID     = 41 // two 64-bit numbers and a dash
	// longestRead bounds how long a consumer that is leaving must wait for its last read.
	longestRead = 2 * time.Second
)

var errBadEntries = errors.New("bad reply: XREADGROUP returned more entries, or longer ids, than it may")

// A consumer is the codec of a member of a consumer group. It reads, acknowledges what it
// got, and reads again.
type consumer struct {
	receiver
	read []byte // the command

	ahead    int // replies due before that of the read
	reading  bool
	leaving  bool
	stopping bool // it is leaving, and makes no further read

	// Of the reply being read:
	keyDepth  int // of the stream's name, which differs between RESP2 and RESP3
	id, ids   []byte
	entries   int
	inEntry   bool
	size      int // of the entry's last string so far
	sizeSoFar int
}

func newConsumer(ctx context.Context, conn *server.Conn, r receiver) (protocol.Codec, error) {
	c, block := &consumer{receiver: r}, max(min(r.timeout/2, longestRead).Milliseconds(), 1)
	c.reader.Watch = c.watch
	c.read = resp.AppendCommand(nil, "XREADGROUP", "GROUP", consumerGroup, string(fanout.AppendClientName(nil, int(r.index))),
		"COUNT", strconv.Itoa(entriesPerRead), "BLOCK", strconv.FormatInt(block, 10), "STREAMS", string(r.name), ">")
	create := resp.AppendCommand(nil, "XGROUP", "CREATE", string(r.name), consumerGroup, "$", "MKSTREAM")
	return c, conn.Exchange(ctx, create, 1, func(i int, reply *resp.Reply) error {
		if server.HasCode(reply.Message, "BUSYGROUP") {
			return nil
		}
		return server.Refused(i, reply)
	})
}

func (c *consumer) Opened(conn protocol.Conn) {
	c.receiver.Opened(conn)
	c.readNext(conn)
}

// readNext acknowledges the last read's entries, and asks for more.
func (c *consumer) readNext(conn protocol.Conn) {
	out := c.scratch[:0]
	if login := c.login.Current(); login != c.login {
		c.login, out = login, login.AppendAuth(out)
		c.ahead++
	}
	if c.entries > 0 {
		out = resp.AppendString(resp.AppendHeader(out, '*', 3+c.entries), "XACK")
		out = append(resp.AppendString(resp.AppendString(out, c.name), consumerGroup), c.ids...)
		c.ahead++
	}
	if c.reading = !c.stopping; c.reading {
		out = append(out, c.read...)
	}
	conn.Write(out)
	c.scratch, c.ids, c.entries, c.keyDepth = out, c.ids[:0], 0, 0
}

// watch follows the strings of a reply: the stream's name, and for each entry its id and,
// one level deeper, its fields and their values.
func (c *consumer) watch(depth int, part []byte, last bool) {
	switch {
	case c.keyDepth == 0 || depth == c.keyDepth:
		c.keyDepth = depth
	case depth == c.keyDepth+2:
		c.endEntry()
		if c.id = append(c.id, part[:min(len(part), maxEntryID+1-len(c.id))]...); last && len(c.id) <= maxEntryID {
			if c.entries++; c.entries <= entriesPerRead {
				c.ids = resp.AppendString(c.ids, c.id)
			}
			c.id = c.id[:0]
		}
	default:
		c.tracker.Scan(&c.member, part)
		if c.inEntry, c.sizeSoFar = true, c.sizeSoFar+len(part); last {
			c.size, c.sizeSoFar = c.sizeSoFar, 0
		}
	}
}

func (c *consumer) endEntry() {
	if c.inEntry {
		if c.inEntry = false; !c.member.HasTag() {
			c.shard.Count(nil, foreignEntries, 1)
		}
		c.tracker.Received(&c.member, c.size)
	}
}

// foreignEntries is the index of the counter of entries that this run did not add.
var foreignEntries = len(fanout.Counters())

// sharedStream is a Description.Invalid. It detects another run on the stream, which makes entries look lost.
func sharedStream(totals protocol.Totals) string {
	if len(totals.Counters) <= foreignEntries || totals.Counters[foreignEntries] == 0 || totals.Stats.Deliveries.Lost == 0 {
		return ""
	}
	return "Another run used the same stream, and each took entries of the other: give each its own --key-prefix."
}

func (c *consumer) Receive(conn protocol.Conn, data []byte) (used int, err error) {
	for used < len(data) {
		n, complete, err := c.reader.Next(data[used:])
		if used += n; !complete {
			return used, err
		}
		switch reply := &c.reader.Reply; {
		case reply.Failed:
			return used, errors.New(c.refusal(reply.Message, &c.grouper))
		case c.entries > entriesPerRead || len(c.id) > 0:
			return used, errBadEntries
		case c.ahead > 0:
			c.ahead--
		case !c.reading:
			return used, errUnasked
		default:
			c.endEntry()
			for range c.entries {
				conn.CountReply()
			}
			// A group's last member drains the stream before it stops.
			c.stopping = c.leaving && (c.entries < entriesPerRead || !c.plan.FirstInGroup(int(c.index)))
			c.readNext(conn)
		}
	}
	return used, nil
}

func (c *consumer) Tick(conn protocol.Conn) error {
	if c.moved() {
		conn.Retire()
	}
	return nil
}

// Leave waits for the read in progress, since no other consumer will get its entries.
func (c *consumer) Leave(protocol.Conn) bool {
	c.leaving = c.leaving || c.tracker.Leave(&c.member)
	return !c.reading && c.ahead == 0
}

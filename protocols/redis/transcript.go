package redis

import (
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/redis/internal/resp"
)

func (c *caller) Transcribe(r *protocol.Request) protocol.Transcript { return c.transcript(r) }

func (c *codec) Transcribe(r *protocol.Request) protocol.Transcript {
	t := c.worker.transcript(r)
	if c.completing {
		t.Reply.Body = describe(&c.reader.Reply)
	}
	return t
}

// transcript has the command with spaces between its arguments, and generated values by their size.
func (w *workload) transcript(r *protocol.Request) protocol.Transcript {
	var words []string
	for _, argument := range w.command(r).Arguments(choiceOf(r)) {
		switch a := argument.(type) {
		case []byte:
			words = append(words, "("+units.Bytes(len(a))+")")
		case string:
			if a == "" || strings.Contains(a, " ") {
				a = "'" + a + "'" // not escaped, so that fields in it are recognised as secrets
			}
			words = append(words, a)
		}
	}
	return protocol.Transcript{Request: protocol.Message{Body: []byte(strings.Join(words, " "))}}
}

// describe summarizes a reply, since the reader does not keep values.
func describe(reply *resp.Reply) []byte {
	switch {
	case reply.Failed:
		return reply.Message
	case reply.Null:
		return []byte("(nil)")
	case reply.Elements > 0:
		return []byte("(" + strconv.Itoa(int(reply.Elements)) + " elements)")
	case reply.Empty:
		return []byte("(empty, or 0)")
	}
	return []byte("(a value)")
}

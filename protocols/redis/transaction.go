package redis

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/resp"
)

const causeAborted = "the transaction was aborted: EXEC returned nil"

// errCrossSlot imitates the server's error, which it sends only if one primary has all the keys.
var errCrossSlot = errors.New("CROSSSLOT the keys of a transaction are in different slots: give them one hash tag, as in {__key__}:a and {__samekey__}:b")

// A transaction gathers the replies from MULTI to EXEC into one.
type transaction struct {
	replies int
	problem []byte // the first error
}

// take adds one of a transaction's replies. On the last it returns true, and puts any error in reply.
func (t *transaction) take(reply *resp.Reply, of int) (complete bool) {
	if t.replies == 0 {
		t.problem = t.problem[:0]
	}
	t.replies++
	switch {
	case len(t.problem) > 0:
	case reply.Failed: // EXECABORT, which follows, does not say why
		t.problem = append(t.problem, reply.Message...)
	case reply.Null:
		t.problem = append(t.problem, causeAborted...)
	default:
		t.problem = append(t.problem, reply.Inner...)
	}
	if t.replies < of {
		return false
	}
	if t.replies = 0; len(t.problem) > 0 {
		reply.Failed, reply.Message = true, t.problem
	}
	return true
}

// crossesSlots reports a redirect for another slot than the one by which r was routed.
// Following it would only be redirected back.
func (w *workload) crossesSlots(r *protocol.Request, redirect []byte) bool {
	command := w.command(r)
	words := bytes.Fields(redirect)
	return command.Replies() > 1 && command.Routed() && len(words) > 1 &&
		string(words[1]) != strconv.Itoa(command.Slot(choiceOf(r), new([]byte)))
}

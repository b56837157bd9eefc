package signalr

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/events"
)

// maxClassicSends bounds the sockets of one connection. Each send has one until its method returns.
const maxClassicSends = 256

var errTooManyCalls = errors.New(protocol.CauseOwnLimit + "256 calls at once on a classic connection: add connections, or use WebSocket")

// A classicStream is a classic HTTP transport as a net.Conn. Messages come by server-sent events or long
// polling, and results in the responses to sends. Read returns both as separated records.
type classicStream struct {
	httpConn
	session *classicSession
	limit   int // of a message
	timeout time.Duration
	records *io.PipeReader
	deliver *io.PipeWriter
	sending chan struct{}
	unsent  []byte // the start of a record
}

func (w *workload) openClassicStream(dialing context.Context, session *classicSession) net.Conn {
	s := &classicStream{session: session, limit: maxRecord + len(w.Filler), timeout: w.Run.Timeout(), sending: make(chan struct{}, maxClassicSends)}
	s.ctx, s.abort = context.WithCancel(context.WithoutCancel(dialing))
	s.records, s.deliver = io.Pipe()
	context.AfterFunc(s.ctx, func() { _ = s.deliver.CloseWithError(context.Canceled) })
	receive := s.receiveEvents
	if w.settings.transport == longPolling {
		receive = s.poll
	}
	go func() { _ = s.deliver.CloseWithError(receive()) }()
	return s
}

// pass gives Read a whole message in one write, so that messages do not interleave.
func (s *classicStream) pass(message []byte) error {
	if message = bytes.TrimSpace(message); len(message) == 0 || string(message) == "initialized" {
		return nil
	}
	_, err := s.deliver.Write(append(message, recordSeparator))
	return err
}

func (s *classicStream) receiveEvents() error {
	response, err := s.session.request(s.ctx, http.MethodGet, "connect", "text/event-stream", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder, buf := events.Decoder{Format: events.ServerSent}, make([]byte, 4<<10)
	var message []byte
	for err == nil {
		var n int
		n, err = response.Body.Read(buf)
		for rest := buf[:n]; len(rest) > 0; {
			var piece events.Piece
			piece, rest = decoder.Next(rest)
			if message = append(message, piece.Data...); len(message) > s.limit {
				return errTooLarge
			}
			if piece.End {
				err, message = cmp.Or(s.pass(message), err), message[:0]
			}
		}
	}
	return err
}

func (s *classicStream) poll() error {
	var envelope struct {
		C, G string // the cursor, and the token of its groups. They stay until replaced.
		L    float64
	}
	for step := "connect"; ; step = "poll" {
		began, form := time.Now(), url.Values{}
		if envelope.C != "" {
			form.Set("messageId", envelope.C)
		}
		if envelope.G != "" {
			form.Set("groupsToken", envelope.G)
		}
		message, err := s.post(s.ctx, step, form)
		if err != nil {
			return err
		}
		cursor := envelope.C
		_ = json.Unmarshal(message, &envelope) // the codec reports a malformed message
		if err := s.pass(message); err != nil {
			return err
		}
		pause := time.Duration(min(envelope.L, 1e6)) * time.Millisecond
		if envelope.C == cursor {
			pause = max(pause, emptyPollPause-time.Since(began))
		}
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
		}
	}
}

func (s *classicStream) post(ctx context.Context, step string, form url.Values) ([]byte, error) {
	response, err := s.session.request(ctx, http.MethodPost, step, "", form)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	message, err := io.ReadAll(io.LimitReader(response.Body, int64(s.limit)+1))
	if len(message) > s.limit {
		return nil, errTooLarge
	}
	return message, err
}

func (s *classicStream) Read(p []byte) (int, error) { return s.records.Read(p) }

// Write posts each record concurrently, as Microsoft's clients do. In sequence, each call
// would wait for the previous method to return.
func (s *classicStream) Write(p []byte) (int, error) {
	s.unsent = append(s.unsent, p...)
	for {
		record, rest, whole := bytes.Cut(s.unsent, []byte{recordSeparator})
		if !whole {
			return len(p), nil
		}
		select {
		case s.sending <- struct{}{}:
		default: // a wait here would count as the target's latency
			_ = s.deliver.CloseWithError(errTooManyCalls)
			return 0, errTooManyCalls
		}
		go s.send(string(record))
		s.unsent = rest
	}
}

func (s *classicStream) send(record string) {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	result, err := s.post(ctx, "send", url.Values{"data": {record}})
	<-s.sending // before the result, which may start the next call
	if err == nil {
		err = s.pass(result)
	}
	// A send that is too slow times out as its request does, and the connection lives on.
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		_ = s.deliver.CloseWithError(err)
	}
}

func (s *classicStream) Close() error {
	s.abort()
	s.session.web.CloseIdleConnections()
	return nil
}

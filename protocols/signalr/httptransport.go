package signalr

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/protocols/internal/events"
)

const (
	// emptyPollPause keeps a server that answers every poll at once from being flooded.
	emptyPollPause = 50 * time.Millisecond
	deleteTimeout  = time.Second
)

// A httpTransport is an HTTP transport as a net.Conn. It writes by POST, and reads an
// event stream or one poll after another.
type httpTransport struct {
	httpConn
	web     *webClient
	polling bool
	closing sync.Once

	body   io.ReadCloser // being read; nil between polls
	events events.Decoder
}

func openStream(dialing context.Context, web *webClient, kind transport) (net.Conn, error) {
	s := &httpTransport{web: web, polling: kind == longPolling, events: events.Decoder{Format: events.ServerSent}}
	s.ctx, s.abort = context.WithCancel(context.WithoutCancel(dialing))
	stop := context.AfterFunc(dialing, s.abort)
	err := s.get()
	if err == nil && s.polling { // the first poll only opens the connection
		_, _ = io.CopyN(io.Discard, s.body, maxResponse)
		s.endPoll()
	}
	if !stop() {
		err = dialing.Err()
	}
	if err != nil {
		s.abort()
		return nil, err
	}
	return s, nil
}

func (s *httpTransport) get() error {
	step, accept := "the event stream", "text/event-stream"
	if s.polling {
		step, accept = "a poll", ""
	}
	response, err := s.web.do(s.ctx, http.MethodGet, s.web.address, accept, nil)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNoContent:
		err = io.EOF
	case response.StatusCode != http.StatusOK:
		err = refusedBy(step, response)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), accept):
		err = errors.New("the hub answered with something that is no event stream")
	default:
		s.body = response.Body
		return nil
	}
	_ = response.Body.Close()
	return err
}

func (s *httpTransport) endPoll() {
	_ = s.body.Close()
	s.body = nil
}

func (s *httpTransport) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if s.polling {
			n, err = s.poll(p)
		} else {
			n, err = s.body.Read(p)
			n = s.keepData(p[:n])
		}
	}
	return n, err
}

// keepData moves the data of events to the start of p, and returns its size.
func (s *httpTransport) keepData(p []byte) (n int) {
	for rest := p; len(rest) > 0; {
		var piece events.Piece
		piece, rest = s.events.Next(rest)
		n += copy(p[n:], piece.Data)
	}
	return n
}

func (s *httpTransport) poll(p []byte) (int, error) {
	fresh, began := s.body == nil, time.Now()
	if fresh {
		if err := s.get(); err != nil {
			return 0, err
		}
	}
	n, err := s.body.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if s.endPoll(); fresh && n == 0 {
		time.Sleep(emptyPollPause - time.Since(began))
	}
	return n, nil
}

func (s *httpTransport) Write(p []byte) (int, error) {
	// net/http may still read a body after an early answer, and p is the caller's.
	response, err := s.web.do(s.ctx, http.MethodPost, s.web.address, "", bytes.Clone(p))
	if err != nil {
		return 0, err
	}
	if finish(response); response.StatusCode != http.StatusOK {
		return 0, refusal("a send", response.StatusCode)
	}
	return len(p), nil
}

func (s *httpTransport) Close() error {
	s.closing.Do(func() {
		if s.polling {
			ctx, cancel := context.WithTimeout(s.ctx, deleteTimeout)
			defer cancel()
			if response, err := s.web.do(ctx, http.MethodDelete, s.web.address, "", nil); err == nil {
				finish(response)
			}
		}
		s.abort()
		s.web.CloseIdleConnections()
	})
	return nil
}

// An httpConn has the net.Conn methods that the HTTP transports share.
type httpConn struct {
	ctx   context.Context
	abort context.CancelFunc
}

// SetDeadline supports only a deadline in the past, with which dial.During cancels a login.
func (s *httpConn) SetDeadline(t time.Time) error {
	if !t.IsZero() && t.Before(time.Now()) {
		s.abort()
	}
	return nil
}

func (s *httpConn) SetReadDeadline(time.Time) error  { return nil }
func (s *httpConn) SetWriteDeadline(time.Time) error { return nil }
func (s *httpConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (s *httpConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }

package http

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/events"
)

const (
	causeErrorEvent  = "the stream sent an error event"
	causeCutEvent    = "the stream ended in the middle of an event"
	causeNoStream    = "the reply is a page or a whole document, and no stream"
	causeNeverPassed = "the stream has not passed its checks"
	causeCompressed  = "the stream is compressed, which hides when its events came: leave out Accept-Encoding"
)

// streamSettings say how a request's reply is read. The zero value reads it as a whole.
type streamSettings struct{ events, tokens bool }

func (s *streamSettings) options() []option.Option {
	return []option.Option{
		{Name: "stream", Help: "the reply is server-sent events or JSON lines: time the first and the gaps", Set: option.Switch(&s.events)},
		{Name: "tokens", Help: "the reply is an OpenAI-compatible stream: time its tokens too", Set: option.Switch(&s.tokens)},
	}
}

func (s streamSettings) on() bool { return s.events || s.tokens }

// streamFigures are a workload's timers and counters, with those of its streams, if it has any.
type streamFigures struct {
	streamSettings // of all its requests together
	timers         []string
	counters       []protocol.Counter
	events, tokens events.Series
	unchecked      int            // a counter, or 0 if no stream's body is checked
	checks         []checkHistory // by operation
	perToken       int            // a timer
	estimated      int            // a counter
}

func newStreamFigures(requests []*request) (f streamFigures) {
	for _, q := range requests {
		f.streamSettings = streamSettings{f.on() || q.stream.on(), f.streamSettings.tokens || q.stream.tokens}
	}
	f.timers, f.counters = slices.Clone(timers), slices.Clone(counters)
	if f.on() {
		f.events = events.DeclareEvents(&f.timers, &f.counters)
	}
	if f.streamSettings.tokens {
		f.declareTokens()
	}
	if slices.ContainsFunc(requests, (*request).checksStream) {
		f.checks = make([]checkHistory, len(requests))
		f.unchecked, f.counters = len(f.counters), append(f.counters, protocol.Counter{Name: "unchecked_streams", Unit: stats.Count})
	}
	return f
}

func isEventStream(contentType []byte) bool { return hasType(contentType, "text/event-stream") }

var jsonLinesTypes = []string{
	"application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl", "application/jsonlines",
	"application/x-jsonlines", "application/json-seq", "application/stream+json", "application/x-json-stream",
}

func hasType(contentType []byte, want string) bool {
	contentType = bytes.TrimSpace(contentType)
	return len(contentType) >= len(want) && named(contentType[:len(want)], want) &&
		(len(contentType) == len(want) || contentType[len(want)] == ';' || contentType[len(want)] <= ' ')
}

// noteContentType counts an event stream that is being read as a whole.
func (w *worker) noteContentType(p *reply, value []byte) {
	if isEventStream(value) && !p.request.stream.on() {
		p.unreadStream = true
		w.shard.Count(nil, eventStreamCounter, 1)
	}
}

// A stream follows the events of one reply.
type stream struct {
	worker    *worker
	id        uint64
	decoder   events.Decoder
	flow      events.StreamState
	chat      *chat // nil unless tokens are timed
	failure   string
	unchecked bool   // it has yet to pass a check of its body
	said      string // the start of the event that failed, for the sample

	first, last byte // first and last non-blank byte of the current event

	isJSON, hasLength bool
	isJSONLines       bool // by its content type
	plainText         bool // its first line is no JSON
}

// beginStream returns nil for a status, such as a redirect's, whose body is no stream.
func (w *worker) beginStream(q *request, id uint64, status int) *stream {
	if status/100 != 2 {
		return nil
	}
	s := &stream{worker: w, id: id, unchecked: w.streams.checks != nil && q.checksStream()}
	if q.stream.tokens {
		s.chat = new(chat)
	}
	if r := w.shard.Find(id); r != nil {
		w.flowing[id] = s
		w.shard.Extend(r)
	}
	return s
}

func (s *stream) takeHeader(name, value []byte) {
	switch {
	case named(name, "content-length"):
		s.hasLength = true
	case named(name, "content-encoding") && !named(value, "identity"):
		s.failure = causeCompressed
	case !named(name, "content-type"):
	case isEventStream(value):
		s.decoder.Format = events.ServerSent
	case hasType(value, "text/html"):
		s.failure = causeNoStream
	default:
		s.isJSON = hasType(value, "application/json")
		s.isJSONLines = slices.ContainsFunc(jsonLinesTypes, func(known string) bool { return hasType(value, known) })
	}
}

// abandoned reports a stream that has failed and might never end. s may be nil.
func (s *stream) abandoned() bool { return s != nil && s.failure != "" && !s.hasLength }

// takeBody reads a part of p's body, which p has already searched.
func (s *stream) takeBody(p *reply, data []byte) {
	w := s.worker
	if s.isJSON && s.hasLength {
		s.failure = causeNoStream
	}
	r := w.shard.Find(s.id)
	if r == nil || s.failure != "" {
		return
	}
	for event, rest := data, data; len(rest) > 0 && s.failure == ""; {
		var piece events.Piece
		piece, rest = s.decoder.Next(rest)
		if s.take(r, piece); s.failure != "" {
			s.said = string(event[:min(len(event), protocol.MaxBody)])
		} else if piece.End {
			event = rest
		}
	}
	w.shard.Extend(r)
	if s.unchecked {
		s.check(p, r, len(data))
	}
	// A stream with only heartbeats counts as endless once it has outlasted the time-out.
	if s.chat == nil && s.failure == "" && !s.unchecked && (s.flow.Items > 0 || w.shard.Now()-r.Sent >= w.run.Timeout()) {
		s.flow.CountIfEmpty(w.shard, r)
		w.shard.MarkEndless(r)
	}
}

// checkHistory is what all shards have seen of one operation's checked streams.
type checkHistory struct {
	slowestPass atomic.Int64 // the age at which one passed while it was open
	ends        atomic.Bool
}

// check fails a stream that has had far longer to pass than other endless ones needed, since it would never end.
func (s *stream) check(p *reply, r *protocol.Request, latest int) {
	w := s.worker
	history, age := &w.streams.checks[r.Op], w.shard.Now()-r.Sent
	switch slowest := time.Duration(history.slowestPass.Load()); {
	case w.passesAlready(p, r, latest):
		s.unchecked = false
		history.slowestPass.Store(int64(max(slowest, age, 1)))
	case slowest > 0 && !history.ends.Load() && age > max(w.run.Timeout(), 2*slowest):
		s.failure = cmp.Or(s.failure, causeNeverPassed)
	}
}

// passesAlready reports whether a reply has met all its checks before its end, given the size of its latest part.
// Until then it must not be held, since a held stream is ok when knee closes it.
func (w *worker) passesAlready(p *reply, r *protocol.Request, latest int) bool {
	q := p.request
	if !p.bodyFound && q.expect.varyingBody != nil {
		w.wanted = q.expect.varyingBody.Append(w.wanted[:0], r)
		p.bodyFound = bytes.Contains(p.body[max(len(p.body)-latest-len(w.wanted), 0):], w.wanted)
	}
	return p.bodyFound && !q.checkedAtEnd()
}

func (q *request) checksStream() bool {
	return q.stream.events && !q.stream.tokens && (len(q.expect.body) > 0 || q.checkedAtEnd())
}

// checkedAtEnd reports checks or captures that need the whole reply.
func (q *request) checkedAtEnd() bool {
	return q.expect.json != nil || q.scripted != nil && q.scripted.Inspects()
}

func (s *stream) take(r *protocol.Request, piece events.Piece) {
	w := s.worker
	if piece.Error {
		s.failure = causeErrorEvent
		return
	}
	if s.note(piece.Data); piece.End {
		if s.flow.Items == 0 && s.mayBeDocument() {
			s.plainText = s.first != '{' && s.first != '['
			if prettyPrinted := !s.plainText && (s.last == '{' || s.last == '[' || s.last == ','); prettyPrinted || s.plainText && s.hasLength {
				s.failure = causeNoStream
				return
			}
		}
		s.first, s.last = 0, 0
		w.streams.events.Add(w.shard, &s.flow, r)
	}
	if s.chat != nil {
		s.failure = s.chat.take(w, r, piece)
	}
}

// mayBeDocument reports lines of which nothing says that they are events.
func (s *stream) mayBeDocument() bool {
	return s.decoder.Format == events.Lines && !s.isJSONLines && s.chat == nil
}

// wasDocument reports a reply that has ended as soon as it began, with plain text or with one line.
// Several lines of JSON are a stream even then, since a proxy may have buffered them.
func (s *stream) wasDocument() bool {
	const atOnce = 100 * time.Millisecond
	return s.mayBeDocument() && (s.plainText || s.flow.Items == 1) && s.worker.shard.Now()-s.flow.First < atOnce
}

func (s *stream) note(data []byte) {
	if data = bytes.TrimSpace(data); len(data) > 0 {
		s.first, s.last = cmp.Or(s.first, data[0]), data[len(data)-1]
	}
}

// close handles the last event. One without a line break must look complete, since some
// proxies turn a server's crash into a clean end of the body.
func (s *stream) close(r *protocol.Request) {
	piece, midLine := s.decoder.Close()
	plainLine := s.decoder.Format == events.Lines && s.first != '{' && s.first != '['
	if s.note(piece.Data); midLine && !plainLine && s.last != '}' && s.last != ']' {
		s.failure = causeCutEvent
		return
	}
	s.take(r, piece)
}

func (w *worker) Silence(r *protocol.Request) (d time.Duration, timer int, ok bool) {
	if s := w.flowing[r.ID]; s != nil && s.chat == nil {
		return w.streams.events.Silence(w.shard, &s.flow, r)
	}
	return 0, 0, false
}

// cutStream records the end of a request whose stream was still open.
func (w *worker) cutStream(r *protocol.Request, how protocol.End) {
	if s := w.flowing[r.ID]; s != nil {
		if delete(w.flowing, r.ID); s.unchecked && how == protocol.Cancelled {
			w.shard.Count(nil, w.streams.unchecked, 1) // even if it began in the warm-up
		}
		if w.streams.events.RecordFinalGap(w.shard, &s.flow, r, how); s.chat != nil {
			w.streams.tokens.RecordFinalGap(w.shard, &s.chat.flow, r, how)
		}
	}
}

// finishStream returns the cause of a stream that has failed. s is as beginStream returned it.
func (w *worker) finishStream(s *stream, r *protocol.Request) string {
	if s == nil {
		w.shard.CountEventless(r, 1)
		return ""
	}
	if delete(w.flowing, s.id); s.failure == "" {
		s.close(r)
	}
	switch {
	case s.failure != "":
	case s.chat != nil:
		return s.chat.finish(w, r)
	case s.wasDocument():
		return causeNoStream
	default:
		if s.flow.CountIfEmpty(w.shard, r); w.streams.checks != nil {
			w.streams.checks[r.Op].ends.Store(true)
		}
	}
	return s.failure
}

func (w *workload) adviseStreams(totals protocol.Totals) (remarks []string) {
	if n := totals.Counters[eventStreamCounter]; n > 0 && w.unreadStreams(totals) == "" {
		remarks = append(remarks, fmt.Sprintf("%s replies were event streams, and were timed to their last byte: add --stream to time their events.", units.Count(n)))
	}
	if at := w.streams.unchecked; at > 0 && at < len(totals.Counters) && totals.Counters[at] > 0 {
		remarks = append(remarks, fmt.Sprintf("%s streams had yet to pass their checks when knee closed them, and count as neither ok nor failed.", units.Count(totals.Counters[at])))
	}
	if w.streams.streamSettings.tokens {
		remarks = append(remarks, w.streams.adviseTokens(totals)...)
	}
	if w.streams.on() {
		remarks = append(remarks, w.streams.events.Advise(totals)...)
	}
	return remarks
}

// unreadStreams is a Description.Invalid. Without it a healthy stream would be blamed on the target.
func (w *workload) unreadStreams(totals protocol.Totals) string {
	if r := totals.Stats.Requests; len(totals.Counters) <= eventStreamCounter || totals.Counters[eventStreamCounter] == 0 || r.OK > 0 || r.TimedOut == 0 {
		return ""
	}
	return "The replies are event streams that outlast --timeout, and knee was waiting for their end. Add --stream to time their events."
}

// uncheckedStreams is a Description.Invalid. Without it a run whose endless streams never pass would have no failure.
func (w *workload) uncheckedStreams(totals protocol.Totals) string {
	if r, at := totals.Stats.Requests, w.streams.unchecked; at == 0 || at >= len(totals.Counters) || totals.Counters[at] == 0 || r.OK+r.Failed+r.TimedOut+r.Held > 0 {
		return ""
	}
	return "No stream ended or passed its checks. An endless stream passes once it has sent the text of --expect-body, and never passes --expect-json, which needs its end."
}

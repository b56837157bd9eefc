package serve

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
)

// maxEcho is the largest request body that is sent back.
const maxEcho = 16 << 20

var filler = bytes.Repeat([]byte("knee"), 8<<10)

// A reply is what a request's query asks for.
type reply struct {
	delay  time.Duration
	size   int64 // negative to send back the request's body
	status int
}

func newEcho(s *countedTarget) http.Handler {
	return s.replying(0, func(r *http.Request, delay time.Duration) bool { return sleep(r.Context(), delay) })
}

// replying makes a handler that answers as the query asks, after wait has spent
// the delay. When wait returns false the answer is 503.
func (s *countedTarget) replying(delay time.Duration, wait func(*http.Request, time.Duration) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count.Add(1)
		wanted := reply{delay: delay, size: -1, status: http.StatusOK}
		if err := wanted.parse(r.URL.RawQuery); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		body, ok := readBody(w, r, maxEcho)
		if !ok {
			return
		}
		if !wait(r, wanted.delay) {
			http.Error(w, "the queue is full", http.StatusServiceUnavailable)
			return
		}
		wanted.write(w, body)
	})
}

// readBody answers the request itself if it cannot return the body.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, ok bool) {
	if r.ContentLength == 0 {
		return nil, true
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if err != nil {
		http.Error(w, "the body is cut short, or larger than "+units.Bytes(limit), http.StatusRequestEntityTooLarge)
	}
	return body, err == nil
}

func (r *reply) parse(rawQuery string) error {
	if rawQuery == "" {
		return nil
	}
	query, _ := url.ParseQuery(rawQuery) // malformed parameters are ignored
	if err := choose(&r.delay, query, "delay", parseDelay); err != nil {
		return err
	}
	if err := choose(&r.size, query, "size", units.ParseSize); err != nil {
		return err
	}
	return choose(&r.status, query, "status", parseStatus)
}

// choose reads a value, or a list such as 500:2,429:8 that gives each its
// percentage of requests. For the rest, field stays as it is.
func choose[T any](field *T, query url.Values, name string, parse func(string) (T, error)) error {
	if !query.Has(name) {
		return nil
	}
	draw := rand.Float64()
	for choice := range strings.SplitSeq(query.Get(name), ",") {
		text, percent, weighted := strings.Cut(choice, ":")
		share := 1.0
		value, err := parse(text)
		if err == nil && weighted {
			share, err = units.ParseShare(percent + "%")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if draw >= 0 && draw < share {
			*field = value
		}
		draw -= share
	}
	return nil
}

func parseDelay(text string) (time.Duration, error) {
	low, high, err := units.ParseRange(text, units.ParseDuration)
	if err != nil || low == high {
		return low, err
	}
	return low + rand.N(high-low), nil
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 200 || status > 599 {
		return 0, fmt.Errorf("%.40q is not a status: give 200 to 599", text)
	}
	return status, nil
}

func (r reply) write(w http.ResponseWriter, body []byte) {
	left := r.size
	if left < 0 {
		left = int64(len(body))
	} else {
		body = filler
	}
	// A browser must not take an echo for a page.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(left, 10))
	w.WriteHeader(r.status)
	for left > 0 {
		n, err := w.Write(body[:min(left, int64(len(body)))])
		if err != nil {
			return
		}
		left -= int64(n)
	}
}

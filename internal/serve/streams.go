package serve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/knee/knee/engine/units"
)

// The stand-in for a language model streams chatSlots replies at a time, and queues the rest.
const (
	chatSlots      = 16
	chatPrefill    = 100 * time.Millisecond
	chatTokenTime  = 20 * time.Millisecond
	chatTokens     = 50
	maxChatTokens  = 100_000
	maxChatRequest = 4 << 20
)

// An eventWriter sends events at set times, so that a late one does not delay the rest.
type eventWriter struct {
	w  http.ResponseWriter
	r  *http.Request
	at time.Time
}

func newEventWriter(w http.ResponseWriter, r *http.Request) *eventWriter {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	_ = http.NewResponseController(w).Flush()
	return &eventWriter{w, r, time.Now()}
}

// send reports whether the client is still there.
func (e *eventWriter) send(after time.Duration, data string) bool {
	if e.at = e.at.Add(after); !sleep(e.r.Context(), time.Until(e.at)) {
		return false
	}
	_, _ = io.WriteString(e.w, "data: "+data+"\n\n")
	return http.NewResponseController(e.w).Flush() == nil
}

// newEvents serves ?count= events, or endless ones: the first after ?delay= and then one ?every=.
func newEvents(s *countedTarget) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count.Add(1)
		query, wait, every, count := r.URL.Query(), time.Duration(0), time.Second, int64(0)
		err := cmp.Or(choose(&wait, query, "delay", parseDelay), choose(&every, query, "every", parseDelay), choose(&count, query, "count", units.ParseCount))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		out := newEventWriter(w, r)
		for n := int64(1); (count == 0 || n <= count) && out.send(wait, fmt.Sprintf(`{"n":%d}`, n)); n++ {
			wait = every
		}
	})
}

// newChat streams chat completions as OpenAI's API does.
func newChat(s *countedTarget) http.Handler {
	slots := make(chan struct{}, chatSlots)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count.Add(1)
		var in struct {
			Stream        bool
			MaxTokens     int `json:"max_tokens"`
			StreamOptions struct {
				IncludeUsage bool `json:"include_usage"`
			} `json:"stream_options"`
		}
		body, ok := readBody(w, r, maxChatRequest)
		if !ok {
			return
		}
		if json.Unmarshal(body, &in) != nil || !in.Stream || in.MaxTokens < 0 || in.MaxTokens > maxChatTokens {
			http.Error(w, `{"error":{"type":"invalid_request_error","message":"POST a JSON body with \"stream\": true"}}`, http.StatusBadRequest)
			return
		}
		const head = `{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"stand-in","choices":`
		out := newEventWriter(w, r)
		out.send(0, head+`[{"index":0,"delta":{"role":"assistant","content":""}}]}`)
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.Context().Done():
			return
		}
		tokens, wait := cmp.Or(in.MaxTokens, chatTokens), chatPrefill
		out.at = time.Now()
		for range tokens {
			if !out.send(wait, head+`[{"index":0,"delta":{"content":" knee"}}]}`) {
				return
			}
			wait = chatTokenTime
		}
		out.send(0, head+`[{"index":0,"delta":{},"finish_reason":"length"}]}`)
		if in.StreamOptions.IncludeUsage {
			out.send(0, fmt.Sprintf(`%s[],"usage":{"prompt_tokens":1,"completion_tokens":%d,"total_tokens":%d}}`, head, tokens, tokens+1))
		}
		out.send(0, "[DONE]")
	})
}

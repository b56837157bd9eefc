package http

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/events"
)

const (
	maxChunk = 1 << 20

	causeLargeChunk = "the stream has an event of over 1 MB"
	causeNoChat     = `the reply is no OpenAI-compatible stream (check the path, and "stream": true in the body)`
	causeChatError  = "the stream sent an error"
	causeUnfinished = "the stream ended without a finish_reason or [DONE]"
)

func (f *streamFigures) declareTokens() {
	f.tokens = events.Declare("token", "token-gap", &f.timers, &f.counters)
	f.perToken, f.timers = len(f.timers), append(f.timers, "per-token")
	f.estimated, f.counters = len(f.counters), append(f.counters, protocol.Counter{Name: "replies_without_usage", Unit: stats.Count})
}

// chatResource completes a server's address or a base URL, as OpenAI's clients take it. Any
// other path is the endpoint itself.
func chatResource(resource string) string {
	path, query, hasQuery := strings.Cut(resource, "?")
	switch base := strings.TrimSuffix(path, "/"); {
	case base == "":
		path = "/v1/chat/completions"
	case strings.HasSuffix(base, "/v1"), strings.HasSuffix(base, "/openai"):
		path = base + "/chat/completions"
	}
	if hasQuery {
		return path + "?" + query
	}
	return path
}

// A chat follows the tokens of a streamed chat or text completion.
type chat struct {
	event    []byte // being read
	flow     events.StreamState
	usage    *usage
	reasoned bool // reasoning tokens were streamed

	hasChoices, finished bool
}

type usage struct {
	Tokens  int64 `json:"completion_tokens"`
	Details struct {
		Reasoning int64 `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

type chunk struct {
	Choices []struct {
		Text  nonEmpty
		Delta *struct {
			Content, Refusal, Reasoning nonEmpty
			ReasoningContent            nonEmpty `json:"reasoning_content"`
			ToolCalls                   nonEmpty `json:"tool_calls"`
		}
		Message      nonEmpty // of a reply that is not streamed
		FinishReason string   `json:"finish_reason"`
		Error        nonEmpty
	}
	Usage  *usage
	Error  nonEmpty
	Object string
}

// A nonEmpty is true for a JSON value that holds anything.
type nonEmpty bool

func (p *nonEmpty) UnmarshalJSON(value []byte) error {
	*p = len(value) > len(`""`) && string(value) != "null"
	return nil
}

// take returns a cause if the piece fails the stream.
func (c *chat) take(w *worker, r *protocol.Request, piece events.Piece) string {
	if c.event = append(c.event, piece.Data...); len(c.event) > maxChunk {
		return causeLargeChunk
	}
	if !piece.End {
		return ""
	}
	event := bytes.TrimSpace(c.event)
	c.event = c.event[:0]
	var in chunk
	switch {
	case string(event) == "[DONE]":
		c.finished = true
	case len(event) == 0 || event[0] != '{': // a heartbeat
	case json.Unmarshal(event, &in) != nil:
		return causeNoChat
	case bool(in.Error), in.Object == "error":
		return causeChatError + errorType(event)
	}
	c.usage = cmp.Or(in.Usage, c.usage)
	for _, choice := range in.Choices {
		if choice.Error || choice.FinishReason == "error" {
			return causeChatError
		}
		content := choice.Text
		if d := choice.Delta; d != nil {
			c.reasoned = c.reasoned || bool(d.Reasoning || d.ReasoningContent)
			content = content || d.Content || d.Refusal || d.ToolCalls || d.Reasoning || d.ReasoningContent
		} else if choice.Message {
			return causeNoChat
		}
		if c.hasChoices, c.finished = true, c.finished || choice.FinishReason != ""; content {
			w.streams.tokens.Add(w.shard, &c.flow, r)
		}
	}
	return ""
}

// errorType returns an error's type, which unlike its message groups similar failures.
func errorType(event []byte) string {
	var in struct{ Error struct{ Type string } }
	if json.Unmarshal(event, &in) != nil || in.Error.Type == "" || len(in.Error.Type) > maxErrorCode {
		return ""
	}
	return ": " + in.Error.Type
}

func (c *chat) finish(w *worker, r *protocol.Request) string {
	switch {
	case !c.hasChoices:
		return causeNoChat
	case !c.finished:
		return causeUnfinished
	}
	tokens := c.flow.Items
	if c.usage == nil || c.usage.Tokens <= 0 {
		w.shard.Count(r, w.streams.estimated, 1)
	} else if tokens = c.usage.Tokens; !c.reasoned { // hidden reasoning precedes the first token, so subtract it
		tokens = max(tokens-max(c.usage.Details.Reasoning, 0), 1)
	}
	w.streams.tokens.Correct(w.shard, &c.flow, r, min(tokens, 1<<30))
	if c.flow.CountIfEmpty(w.shard, r); c.flow.Items > 1 && tokens > 1 {
		w.shard.Time(r, w.streams.perToken, (c.flow.Last-c.flow.First)/time.Duration(tokens-1))
	}
	return ""
}

func (f *streamFigures) adviseTokens(totals protocol.Totals) (remarks []string) {
	if timers := totals.Stats.Timers; f.perToken < len(timers) && timers[f.perToken].Percentile(50) > 0 {
		remarks = append(remarks, "The median reply came at "+units.Number(1/timers[f.perToken].Percentile(50).Seconds())+" tokens a second.")
	}
	if f.estimated < len(totals.Counters) && totals.Counters[f.estimated] > 0 {
		remarks = append(remarks, fmt.Sprintf(`%s replies gave no usage, so each of their chunks counts as one token, though it may hold more: ask for "stream_options": {"include_usage": true}.`,
			units.Count(totals.Counters[f.estimated])))
	}
	return remarks
}

package websocket

import (
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
)

func TestRulesAnswerWholeMessagesAndAreNoReplies(t *testing.T) {
	var stream []byte
	for _, message := range []string{"2", "PING :a b\r\n", `{"ping":7,"x":1}`, "quiet", "a*b", "22", "PING :" + strings.Repeat("x", maxRuled)} {
		stream = append(stream, codectest.Frame(ws.OpText, true, []byte(message))...)
	}
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t, "reply", "*", "message", "hi", "on-message", "2 => 3", "on-message", "PING :* => PONG :*", "on-message", "quiet =>",
			"on-message", `{"ping":*,*} => {"pong":*,"from":"{client}"}`, "on-message", `a\*b => \*`)
		for range 7 {
			b.send()
		}
		err := b.Feed(b.codec, codectest.Split(rt, stream)...)
		var answers []string
		for _, answer := range codectest.Unmask(t, b.Written) {
			answers = append(answers, string(answer.Payload))
		}
		if err != nil || b.OK != 2 || !slices.Equal(answers, []string{"3", "PONG :a b", `{"pong":7,"from":"cli0"}`, "*"}) {
			rt.Fatalf("%v, %d replies, answered %q", err, b.OK, answers)
		}
	})
}

func TestRulesAnswerAServersHeartbeat(t *testing.T) {
	s := startNode(t)
	run := s.start("/beat", engine.Config{Load: loadtest.Closed(4, 1)}, "scenario", "hold", "on-message", "PING * => PONG *")
	s.waitFor(counts{Messages: 12, Text: 12, Pongs: 4})
	if got := run.End(); len(got.Errors) > 0 {
		t.Error(got.Errors)
	}
}

func TestBadRulesSayHowToFixThem(t *testing.T) {
	for rule, want := range map[string]string{"ping": "'2 => 3'", "=> 3": "'2 => 3'", "a => *": `write \*`, "a => {payload}": "belong in a message"} {
		if _, err := loadtest.Build(Protocol, "ws://host", "on-message", rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", rule, err)
		}
	}
}

package websocket

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/gobwas/ws"

	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/template"
)

const (
	// maxRuled is the size of the largest message that a rule can match.
	maxRuled = 4 << 10
	// wildcard stands for * once a rule is parsed. Text holds no NUL.
	wildcard = "\x00"
)

var wildcards = strings.NewReplacer(`\*`, "*", "*", wildcard)

// A rule answers a message of the target's, such as the heartbeat of a protocol on top of WebSocket.
type rule struct {
	on     *regexp.Regexp // with a group for each wildcard
	answer template.Template
}

// compileRule reads "MESSAGE => ANSWER".
func (w *workload) compileRule(text string) (r rule, err error) {
	on, answer, found := strings.Cut(wildcards.Replace(strings.ToValidUTF8(text, "\ufffd")), "=>")
	on, answer = strings.TrimSpace(on), strings.TrimSpace(answer)
	switch {
	case !found || on == "":
		return r, errors.New(`write a message and its answer, as in '2 => 3' or 'PING * => PONG *'`)
	case strings.Count(answer, wildcard) > strings.Count(on, wildcard):
		return r, errors.New(`each * in the answer repeats one in the message: write \* for the sign itself`)
	}
	if r.on, err = regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(on), wildcard, "(.*?)") + `\s*$`); err != nil {
		return r, errors.New("the message is too long")
	}
	w.Secrets = append(w.Secrets, realtime.SecretsIn(answer)...)
	r.answer, err = w.CompilePerConn(answer, realtime.PlaceOf(answer))
	return r, err
}

// applyRules follows the pieces of a message, and reports whether this one ends a message
// that a rule has answered.
func (s *baseCodec) applyRules(out frame.Writer, piece frame.Piece) (ruled bool, err error) {
	if len(s.rules) == 0 {
		return false, nil
	}
	message := piece.Data
	if s.frames.Size() > maxRuled {
		s.gathered = nil
		return false, nil
	} else if s.gathered != nil || !piece.Last {
		s.gathered = append(s.gathered, piece.Data...)
		message = s.gathered
	}
	if !piece.Last {
		return false, nil
	}
	s.gathered = nil
	for i := range s.rules {
		r := &s.rules[i]
		matched := r.on.FindSubmatch(message)
		if matched == nil {
			continue
		}
		var answer []byte
		pieces := bytes.SplitN(s.SlotValues(int(s.slot)).Append(nil, &r.answer), []byte(wildcard), len(matched))
		for n, text := range pieces {
			if n > 0 {
				answer = append(answer, matched[n]...)
			}
			answer = append(answer, text...)
		}
		if len(answer) == 0 {
			return true, nil
		}
		op := ws.OpBinary
		if s.frames.Text() {
			op = ws.OpText
		}
		return true, s.frames.Answer(out, frame.New(op, answer))
	}
	return false, nil
}

// read is frame.Reader.Read with the rules applied.
func (s *baseCodec) read(out frame.Writer, data []byte, take func(piece frame.Piece, ruled bool)) (int, error) {
	return s.frames.Read(out, data, func(piece frame.Piece) error {
		ruled, err := s.applyRules(out, piece)
		take(piece, ruled)
		return err
	})
}

package realtime

import "github.com/knee/knee/protocols/internal/frame"

// A Pattern is a text to find in messages that arrive in pieces (Knuth, Morris and Pratt).
type Pattern struct {
	text     string
	fallback []int32 // the progress that survives a mismatch after i+1 bytes
}

// NewPattern returns nil for "". The text * matches every message.
func NewPattern(text string) *Pattern {
	switch text {
	case "":
		return nil
	case "*":
		return &Pattern{}
	}
	p := &Pattern{text: text, fallback: make([]int32, len(text))}
	for i := 1; i < len(text); i++ {
		p.fallback[i] = p.advance(p.fallback[i-1], text[i])
	}
	return p
}

func (p *Pattern) advance(progress int32, c byte) int32 {
	for progress > 0 && p.text[progress] != c {
		progress = p.fallback[progress-1]
	}
	if p.text[progress] == c {
		progress++
	}
	return progress
}

// Follow reports whether piece ends a message that holds the text.
func (p *Pattern) Follow(progress *int32, piece frame.Piece) bool {
	for _, c := range piece.Data {
		if int(*progress) == len(p.text) {
			break
		}
		*progress = p.advance(*progress, c)
	}
	found := int(*progress) == len(p.text)
	if piece.Last {
		*progress = 0
	}
	return found && piece.Last
}

// MatchesAll reports whether every message holds the text.
func (p *Pattern) MatchesAll() bool { return p != nil && p.text == "" }

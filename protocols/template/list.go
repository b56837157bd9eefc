package template

import (
	"github.com/knee/knee/protocols/internal/splitmix"
)

// A List holds texts that are sent as they are, one to a request.
type List struct{ cells cells }

// Add appends a text.
func (l *List) Add(text string) { _ = l.cells.add(text, rawText) }

// Len is the number of texts.
func (l *List) Len() int { return len(l.cells.ends) }

// Pick returns a template that writes one of the texts: at random, or in order by the request's Key.
func (s *Set) Pick(l *List, random bool) Template {
	s.placeholders++
	salt := splitmix.Rand(s.placeholders)
	p := part{kind: cellInTurn, salt: salt.Uint64(), cells: &l.cells, span: l.cells.count()}
	if random {
		p.kind = randomCell
	}
	s.use(p.kind)
	return p.template(false)
}

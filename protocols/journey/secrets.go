package journey

import (
	"math"
	"slices"

	"github.com/knee/knee/protocols/template"
)

// SecretsIn returns what secret captures would find in a reply, so that it can be redacted even if it failed
// before they ran. Outside a trace the captures of all requests are tried, since other users may hold the values.
func (s *Request) SecretsIn(reply *Reply) (secrets []string) {
	const mostHidden = 1000 // matches per capture
	p, captures := s.program, s.captures
	if p.trace == nil {
		captures = p.allCaptures()
	}
	tried := map[[3]string]bool{}
	for i := range captures {
		c := &captures[i]
		key := [3]string{c.source, c.selector, c.pick}
		if !c.secret || c.source == "cookie" || tried[key] { // all cookies are secrets already
			continue
		}
		tried[key] = true
		var found []template.Value
		if c.pick == "first" || c.pick == "last" {
			found = append(found, c.take(reply, 0, nil))
		} else {
			found = c.find(nil, reply, 0, math.MaxInt32)
		}
		for _, value := range found[:min(len(found), mostHidden)] {
			secrets = append(secrets, value.Secrets()...)
		}
	}
	return secrets
}

func (p *Program) allCaptures() (captures []capture) {
	for _, f := range slices.Concat(p.journeys, []*flow{p.setup, p.login}) {
		for _, in := range f.code {
			if in.do == send {
				captures = append(captures, in.request.captures...)
			}
		}
	}
	return captures
}

package visit

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

const (
	// Think times: a pause under minThink is the browser's own, and is dropped. One over maxThink is capped.
	minThink = 200 * time.Millisecond
	maxThink = 5 * time.Minute
	// maxInline is the longest text that is written into the preset.
	maxInline = 16 << 10
	maxFiller = 1 << 20
	// landingKey names the page to which a login redirects.
	landingKey = "landing"
)

var (
	reservedNames = []string{"seq", "user", "uuid", "status", "in", "not", "and", "or", "let", "if", "else"}
	camelHump     = lazyregexp.New(`([a-z])([A-Z])`)
	nonAlphanum   = lazyregexp.New(`[^a-z0-9]+`)
)

func (v *visit) write(login, journey []*request) {
	thinks := thinkTimes(v.requests)
	ordered := slices.Concat(login, journey)
	for i, s := range ordered {
		s.number = i
	}
	location, page := v.landing()
	if page != "" {
		location.key, v.signIn.captures = landingKey, append(v.signIn.captures, location)
	}
	v.nameVariables(ordered)
	if page != "" {
		v.signIn.check = location.name + " endsWith " + strconv.Quote(page)
	}
	renew(login, journey)

	p := &v.Plan
	// Each hop is a request with its own status, so that a refused login does not pass for a page that loads.
	p.Settings = append(p.Settings, traffic.Setting("location", "false"))
	for _, c := range v.constant {
		p.Setup = append(p.Setup, plan.Entry{Settings: []plan.Setting{c.assignment()}})
	}
	for _, s := range login {
		p.Login = append(p.Login, v.entries(s, "")...)
	}
	if login != nil {
		p.LoginAgain = []plan.Setting{traffic.Setting("status", "401")}
	}
	var flow []plan.Entry
	for _, s := range journey {
		flow = append(flow, v.entries(s, thinks[s])...)
	}
	p.Journeys = []plan.Journey{{Name: "visit", Weight: 1, Flow: flow}}
	v.hoist(p.Login, flow)

	for _, assumption := range v.assumed.Names() {
		v.Note("assumed, since the recording does not show it, that %s", assumption)
	}
	if len(v.origins) > 0 {
		v.Note("no recorded reply gave these secrets, so all users send the same: %s", strings.Join(v.origins.Names()[:min(len(v.origins), 20)], "; "))
	}
}

// thinkTimes returns the pause after each request, as a range around the recorded one, so that users do not march in step.
func thinkTimes(requests []*request) map[*request]string {
	thinks := map[*request]string{}
	var idle time.Time
	for i, s := range requests[:len(requests)-1] {
		if s.end.After(idle) {
			idle = s.end
		}
		if pause := min(requests[i+1].start.Sub(idle), maxThink); pause >= minThink && !s.start.IsZero() {
			pause = pause.Round(100 * time.Millisecond)
			spread := (pause / 5).Round(50 * time.Millisecond)
			thinks[s] = (pause - spread).String() + ".." + (pause + spread).String()
		}
	}
	return thinks
}

func (s *source) baseName() string {
	key := s.key
	if entityOf(key) == "" && len(s.things) > 0 {
		key = s.things[0] + "_" + key
	}
	name := nonAlphanum.ReplaceAllString(strings.ToLower(camelHump.ReplaceAllString(key, "${1}_$2")), "_")
	name = strings.TrimLeft(strings.TrimPrefix(name, "x_"), "_0123456789")
	return cmp.Or(strings.TrimRight(name[:min(len(name), 40)], "_"), "value")
}

// nameVariables names the captures. Successive values of one token share a name; all others get their own.
func (v *visit) nameVariables(requests []*request) {
	holders := map[string]*source{}
	name := func(c *source, base string) {
		for n := 1; c.name == ""; n++ {
			name := base
			if n > 1 {
				name += "_" + strconv.Itoa(n)
			}
			holder := holders[name]
			taken := slices.Contains(reservedNames, name) || v.HasColumn != nil && v.HasColumn(name)
			if !taken && (holder == nil || c.replaces(holder)) {
				c.name, holders[name] = name, c
			}
		}
	}
	for _, c := range v.constant {
		name(c, c.baseName())
	}
	for _, s := range requests {
		for _, c := range s.captures {
			base := c.baseName()
			if slices.ContainsFunc(s.captures, func(child *source) bool { return child.parent == c && child.baseName() == base }) {
				base += "_encoded"
			}
			name(c, base)
		}
	}
}

func (s *source) sameAs(other *source) bool {
	return s.kind == other.kind && s.selector == other.selector
}

func (s *source) replaces(old *source) bool {
	return old.request != nil && old.request != s.request && s.renews() && s.sameAs(old) &&
		!slices.ContainsFunc(old.users, func(user *request) bool { return user.number > s.request.number })
}

// renew recaptures, in the journey, a token that first came from the login and was later
// replaced, since the journey's next iteration needs the newest value.
func renew(login, journey []*request) {
	for _, from := range login {
		for _, c := range from.captures {
			if !c.renews() || c.parent != nil || !slices.ContainsFunc(c.users, func(user *request) bool { return !user.inLogin }) {
				continue
			}
			for _, s := range slices.Backward(journey) {
				if i := slices.IndexFunc(s.offers, c.sameAs); i >= 0 {
					if latest := s.offers[i]; latest.value != c.value && len(latest.users) == 0 {
						latest.name, s.captures = c.name, append(s.captures, latest)
					}
					break
				}
			}
		}
	}
}

func (s *source) assignment() plan.Setting {
	expression := s.selector
	if s.parent != nil {
		expression = strings.Replace(expression, "%s", s.parent.name, 1)
	}
	return traffic.Setting("set", s.name+"="+plan.Escape(expression))
}

func (s *source) capture() plan.Capture {
	c := plan.Capture{Name: s.name, Settings: []plan.Setting{traffic.Setting(s.kind, plan.Escape(s.selector))}}
	if s.last {
		c.Settings = append(c.Settings, traffic.Setting("pick", "last"))
	}
	if s.fallback != "" {
		c.Settings = append(c.Settings, traffic.Setting("default", s.fallback))
	}
	if s.key == landingKey || idName.MatchString(s.key) && !traffic.IsSecret(s.key, s.value) && len(s.value) <= 36 {
		c.Settings = append(c.Settings, traffic.Setting("secret", "false"))
	}
	return c
}

// entries returns a request, and after it what is worked out from its reply.
func (v *visit) entries(s *request, think string) []plan.Entry {
	var e, derived plan.Entry
	add := func(name, value string) { e.Settings = append(e.Settings, traffic.Setting(name, value)) }
	name := s.name()
	if operation := gjson.Get(s.Body, "operationName").Str; plainKey.MatchString(operation) {
		name += " " + operation
	}
	path := v.render(s.path)
	if name = s.withoutValues(name); name != s.Method+" "+path {
		add("name", plan.Escape(redact.Cut(redact.Clean(name), 60)))
	}
	for _, c := range s.captures {
		switch {
		case c.kind != formula:
			e.Captures = append(e.Captures, c.capture())
		case c.parent == nil:
			e.Settings = append(e.Settings, c.assignment())
		default:
			derived.Settings = append(derived.Settings, c.assignment())
		}
	}
	hasBody := slices.ContainsFunc(s.fields, func(f *field) bool { return f.option == "body" || f.option == "form" || f.option == "multipart" })
	if hasBody && s.Method != http.MethodPost || !hasBody && s.Method != http.MethodGet {
		add("method", s.Method)
	}
	add("path", path)
	for _, f := range s.fields {
		add(f.option, v.renderField(s, f))
	}
	if s.Follows {
		add("location", "true")
	}
	switch {
	case s.status == http.StatusNotModified: // the replay sends no validators, so it gets the whole page
		add("expect-status", "200")
	case s.folded:
		add("expect-status", "3xx")
	case s.status != 0:
		add("expect-status", strconv.Itoa(s.status))
	}
	if s.check != "" {
		add("check", plan.Escape(s.check))
	}
	if think != "" {
		add("think", think)
	}
	if derived.Settings == nil {
		return []plan.Entry{e}
	}
	return []plan.Entry{e, derived}
}

// withoutValues takes out of a name the parts of the path that are filled in.
func (s *request) withoutValues(name string) string {
	for _, slot := range s.path.slots {
		if slot.source != nil && slot.place == inPath {
			name = strings.Replace(name, "/"+s.path.raw[slot.from:slot.to], "/{id}", 1)
		}
	}
	return name
}

func (v *visit) render(t *text) string {
	var out strings.Builder
	done := 0
	var write func([]*slot)
	write = func(slots []*slot) {
		for _, s := range slots {
			if s.source == nil {
				write(s.inner)
				continue
			}
			form := "{%s}"
			switch from := s.source; {
			case from.kind == reference:
				form = "${%s}"
			case s.place == inOther, s.place == inNumber && (from.isString || from.kind == formula):
				form = "{raw:%s}"
			}
			fmt.Fprintf(&out, "%s"+form, v.Literal(t.raw[done:s.from]), s.source.name)
			done = s.to
		}
	}
	write(t.slots)
	return out.String() + v.Literal(t.raw[done:])
}

func (v *visit) renderField(s *request, f *field) string {
	value := v.render(&f.text)
	switch f.option {
	case "header":
		return f.name + ": " + value
	case "form":
		return plan.Escape(f.name) + "=" + value
	case "multipart":
		return plan.Escape(f.name) + "=" + v.renderPart(s, f, value)
	case "body":
		if s.BodyFile != "" {
			if v.Literal(s.Body) != plan.Escape(s.Body) {
				v.Lost = append(v.Lost, "the words in braces in "+redact.Clean(s.BodyFile[1:])+", which knee would fill in")
			}
			return plan.Escape(s.BodyFile)
		}
		if strings.Contains(value, "\ufffd") || s.Headers.get("Content-Encoding") != "" && utf8.ValidString(value) {
			v.Lost = append(v.Lost, "the binary body of "+s.name()+", which was recorded as text")
		}
		// A file may have placeholders, but no references.
		if !utf8.ValidString(f.raw) {
			return "@" + v.keep("body.bin", f.raw)
		} else if len(value) > maxInline && !strings.Contains(value, "${") {
			return "@" + v.keep("body.txt", value)
		}
		return traffic.Data(value)
	}
	return value
}

func (v *visit) keep(name, data string) string {
	path, err := v.Keep(name, []byte(data))
	v.err = cmp.Or(v.err, err)
	return plan.Escape(path)
}

func (v *visit) renderPart(s *request, f *field, value string) string {
	p := f.part
	switch {
	case p.Written:
		return value
	case p.missing():
		size := min(max(s.bodySize-len(s.Body)+len(p.Value), 1024), maxFiller)
		v.Note("the recording lacks the file that %s uploads, so %d random letters stand for it: write %.40s=@FILE there", s.name(), size, f.name)
		value = fmt.Sprintf("{string:%d}", size)
	case len(value) > maxInline && value == v.Literal(f.raw):
		value = "<" + v.keep("part.txt", f.raw)
	default:
		value = traffic.PartText(value)
	}
	if p.isFile {
		value += ";filename=" + traffic.PartText(v.Literal(p.filename))
	}
	if p.contentType != "" {
		value += ";type=" + plan.Escape(p.contentType)
	}
	return value
}

// hoist moves to the target the headers and credentials that all requests have alike.
func (v *visit) hoist(lists ...[]plan.Entry) {
	var requests []*plan.Entry
	for _, list := range lists {
		for i := range list {
			if slices.ContainsFunc(list[i].Settings, func(s plan.Setting) bool { return s.Name == "path" }) {
				requests = append(requests, &list[i])
			}
		}
	}
	for _, s := range slices.Clone(requests[0].Settings) {
		same := func(other plan.Setting) bool { return other.Name == s.Name && strings.EqualFold(other.Value, s.Value) }
		shared := slices.Contains([]string{"header", "bearer", "basic-auth"}, s.Name) && !strings.HasPrefix(strings.ToLower(s.Value), "content-") &&
			strings.Count(s.Value, "{") == strings.Count(s.Value, "${")
		if shared && !slices.ContainsFunc(requests, func(e *plan.Entry) bool { return !slices.ContainsFunc(e.Settings, same) }) {
			v.Plan.Settings = append(v.Plan.Settings, s)
			for _, e := range requests {
				e.Settings = slices.DeleteFunc(e.Settings, same)
			}
		}
	}
}

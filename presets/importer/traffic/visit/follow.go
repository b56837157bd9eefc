package visit

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
)

// recent is how many earlier requests are searched for an ID or a redirect.
const recent = 20

var (
	idName   = lazyregexp.New(`(?i:(^|[-_.\[])(id|ids|uuid|guid|pk|key|sku|slug|ref|code|number|no|handle|username)\]?(\[\])?$)|[a-z](Id|ID|Ids|Uuid|Key|Sku|Slug|Ref|Code|Number|No)$|^[a-z]{4,}id$`)
	idSuffix = lazyregexp.New(`(id|uuid|guid|pk|key|sku|slug|ref|code|number|handle|username)s?$`)
	// stateName matches the names of values that a server hands out to be sent back, such as an ETag.
	stateName = lazyregexp.New(`(?i)version|revision|^_?rev$|etag|if-match|cursor|nonce|^state$`)
	csrfName  = lazyregexp.New(`(?i)csrf|xsrf|authenticity_token|RequestVerificationToken|^_token$|^__VIEWSTATE|^__EVENTVALIDATION$|nonce$|form_key|form_token`)
	// freshName matches the names of values that the client generates for each request.
	freshName = lazyregexp.New(`(?i)idempotency|request.?id|correlation|trace.?id|mutation.?id|nonce|^(id|uuid)$`)
	// usualAccount matches user names and passwords too common to be replaced wherever they appear.
	usualAccount = lazyregexp.New(`(?i)^(admin(istrator)?|root|test(er)?|demo|guest|staff|shop(per)?|customer|manager|editor|secret)$`)
	letters      = lazyregexp.New(`[^a-z]+`)
)

// entityOf returns the entity that a name refers to: order, for orders, orderId and order_ids[].
func entityOf(name string) string {
	thing := letters.ReplaceAllString(strings.ToLower(name), "")
	if idName.MatchString(name) {
		thing = idSuffix.ReplaceAllString(thing, "")
	}
	if stem, plural := strings.CutSuffix(thing, "ies"); plural {
		return stem + "y"
	} else if strings.HasSuffix(thing, "sses") || strings.HasSuffix(thing, "xes") || strings.HasSuffix(thing, "ches") {
		return thing[:len(thing)-2]
	} else if strings.HasSuffix(thing, "ss") {
		return thing
	}
	return strings.TrimSuffix(thing, "s")
}

func (s *slot) isSecret() bool {
	if s.place == inPath {
		return traffic.IsSecretSegment(s.name, s.value)
	}
	// A word without a name is more often an id.
	if s.name == "" && s.place != inQuery {
		return traffic.IsSecretSegment("", s.value) && traffic.IsSecret("", s.value)
	}
	return traffic.IsSecret(s.name, s.value)
}

// isDistinct reports whether the value is unusual enough that a match in a reply is no coincidence.
func (s *slot) isDistinct() bool {
	value := s.value
	switch {
	case len(value) < 5 || strings.ContainsAny(value, " \n"):
		return false
	case s.isSecret():
		return true
	case s.place == inPath && !traffic.IsID(value):
		return false
	case strings.Trim(value, "0123456789") == "":
		return len(strings.TrimRight(value, "0")) >= 4 || len(value) > 8
	}
	return redact.Random(value) || len(value) >= 8 && strings.ContainsAny(value, "0123456789")
}

// isID reports whether the slot holds an ID: by its value in a path, and elsewhere by its name.
func (s *slot) isID() bool {
	return s.place == inPath && traffic.IsID(s.value) || s.place != inPath && idName.MatchString(s.name)
}

// follow correlates a request: it finds a source, such as an earlier reply, for each of its values.
func (v *visit) follow(s *request) {
	if link := v.findLink(s); link != nil {
		s.path.slots = []*slot{{to: len(s.path.raw), name: "link", value: link.value, place: inOther, source: link}}
	}
	var resolve func(*slot)
	resolve = func(slot *slot) {
		if slot.source == nil && slot.value != "" {
			slot.source = v.findSource(s, slot)
		}
		if slot.source != nil {
			use(slot.source, s, slot)
			return
		}
		for _, inner := range slot.inner {
			resolve(inner)
		}
		if slot.isDistinct() {
			v.settled[slot.value] = nil
		}
	}
	s.eachSlot(resolve)
}

func use(from *source, s *request, slot *slot) {
	if from.key == "" && slot.place == inPath {
		from.key, from.things = "id", []string{entityOf(slot.name)}
	} else if from.key == "" {
		from.key, from.things = slot.name, []string{entityOf(slot.name)}
	}
	if from.parent != nil {
		use(from.parent, from.request, slot)
	}
	if from.users = append(from.users, s); len(from.users) == 1 && from.request != nil {
		from.request.captures = append(from.request.captures, from)
	}
}

// findLink returns the redirect or the link that gave a request's whole path, if that may differ between users.
func (v *visit) findLink(s *request) *source {
	if traffic.Shape(s.resource) == s.resource || s.number == 0 {
		return nil
	}
	if previous := v.redirectTo(s); previous != nil {
		if location := previous.header("Location"); strings.HasPrefix(location.value, "/") && location.value == s.resource || strings.Contains(location.value, "://") {
			return location
		}
	}
	for _, link := range slices.Backward(slices.Concat(v.sources[s.URL], v.sources[s.resource])) {
		if link.kind != "cookie" && link.parent == nil && !link.request.redirects() {
			return link
		}
	}
	return nil
}

// redirectTo returns the request whose reply sent the browser on to s.
func (v *visit) redirectTo(s *request) *request {
	for _, earlier := range slices.Backward(v.requests[max(s.number-recent, 0):s.number]) {
		from, err := url.Parse(earlier.URL)
		if err != nil || !earlier.redirects() {
			continue
		}
		if to, err := from.Parse(earlier.replyHeaders.get("Location")); err == nil && traffic.Unescape(to.RequestURI()) == traffic.Unescape(s.resource) &&
			!slices.ContainsFunc(v.requests[earlier.number+1:s.number], func(between *request) bool { return between.resource == s.resource }) {
			return earlier
		}
	}
	return nil
}

func (v *visit) findSource(s *request, slot *slot) *source {
	// A value that the client sent before any reply had it is not captured: later replies only echo it.
	if known, ok := v.settled[slot.value]; ok && (known != nil || !slot.isSecret()) {
		return v.escapedSource(known, slot)
	}
	best, score := v.bestSource(slot)
	if score < agrees {
		best = cmp.Or(v.searchReplies(s, slot), best)
	}
	if best == nil && slot.isSecret() {
		best = v.guess(s, slot)
	}
	if best != nil {
		if len(best.users) == 0 && !slices.Contains(v.sources[slot.value], best) {
			v.sources[slot.value] = append(v.sources[slot.value], best)
		}
		return best
	}
	switch {
	case traffic.IsUUID(slot.value) && slot.place != inPath && freshName.MatchString(slot.name) && (len(slot.name) > 4 || s.Method == http.MethodPost):
		fresh := &source{request: s, kind: formula, selector: "uuid()", key: slot.name, value: slot.value}
		v.settled[slot.value] = fresh
		return fresh
	case slot.isSecret(), slot.inner == nil && (traffic.HoldsSecret(slot.value) || v.holdsKnownSecret(slot.value)):
		name := cmp.Or(slot.name, "secret")
		found := v.secret(name, slot.value)
		v.origins[found.name+" for "+redact.Cut(name, 30)+" in "+s.name()] = 1
		return v.escapedSource(found, slot)
	}
	return nil
}

func (v *visit) holdsKnownSecret(value string) bool {
	for known, from := range v.settled {
		if from != nil && from.request == nil && len(known) >= 6 && strings.Contains(value, known) {
			return true
		}
	}
	return false
}

// The parts of a source's score.
const (
	possible = 1
	agrees   = 8 // its name and the slot's refer to the same entity
)

// bestSource prefers, among the replies that have a value, the one whose names agree with
// the slot's, one that is captured already, the reply to a write, and then the latest.
func (v *visit) bestSource(slot *slot) (best *source, score int) {
	distinct, thing := slot.isDistinct(), entityOf(slot.name)
	for _, c := range v.sources[slot.value] {
		var n int
		named := idName.MatchString(c.key) || c.kind == "json" && c.inList && strings.HasSuffix(c.selector, "]")
		sameName := slot.place != inPath && letters.ReplaceAllString(strings.ToLower(slot.name), "") == letters.ReplaceAllString(strings.ToLower(c.key), "")
		sameThing := thing != "" && slices.ContainsFunc(c.things, func(other string) bool {
			return other == thing || min(len(other), len(thing)) >= 3 && (strings.HasSuffix(other, thing) || strings.HasSuffix(thing, other))
		})
		switch {
		case named && sameThing, sameName && (distinct || thing != "" && (slot.isID() || slot.isSecret())),
			stateName.MatchString(slot.name) && stateName.MatchString(c.key) && (sameName || len(slot.value) > 2):
			n = 2 * agrees
		case distinct:
			n = agrees
		case slot.isID() && idName.MatchString(c.key) && (entityOf(c.key) == "" && len(slot.value) >= 3 || thing == "" && slot.place != inPath) && (c.inList || !c.request.reads() && c.request != v.signIn || len(c.users) > 0 && thing == ""):
			n = possible
		default:
			continue
		}
		if len(c.users) > 0 {
			n += 3
		}
		if !c.request.reads() && !c.inList {
			n += 2
		}
		if !c.inList {
			n++
		}
		if n > score || n == score && c.request != best.request {
			best, score = c, n
		}
	}
	return best, score
}

// searchReplies finds a value within a link, a script or a header.
func (v *visit) searchReplies(s *request, slot *slot) *source {
	var prefixes []string
	switch {
	case slot.place == inPath && slot.isID() && slot.name != "":
		prefixes = []string{slot.name + "/"}
	case slot.isID():
		prefixes = []string{slot.name + "=", `name="` + slot.name + `" value="`}
	}
	if slot.isDistinct() {
		prefixes = append(prefixes, "")
	}
	earlier := v.requests[:s.number]
	if !slot.isSecret() {
		earlier = earlier[max(s.number-recent, 0):]
	}
	earlier = mayHave(earlier, slot.value)
	for _, prefix := range prefixes {
		// Try replies to writes first. Skip a GET whose own URL has the value, since its reply only echoes it.
		for _, wrote := range []bool{true, false} {
			for _, from := range slices.Backward(earlier) {
				if from.reads() == wrote || from.reads() && occurrences(from.resource, prefix, slot.value) != nil {
					continue
				}
				if found := v.search(from, prefix, slot.value); found != nil {
					return found
				}
			}
		}
	}
	return nil
}

// csrfCookies has the cookie from which a framework's script fills each header.
var csrfCookies = map[string]string{"x-xsrf-token": "XSRF-TOKEN", "x-csrftoken": "csrftoken"}

// guess assumes that a token comes from where frameworks usually put it, if no recorded reply has it.
func (v *visit) guess(s *request, slot *slot) *source {
	latest := func(fits func(*request) bool) *request {
		for _, earlier := range slices.Backward(v.requests[:s.number]) {
			if fits(earlier) {
				return earlier
			}
		}
		return nil
	}
	found := &source{key: slot.name, value: slot.value}
	// The page that had this very token may have been left out.
	isField := func(c *source) bool { return c.kind == "form" && c.key == slot.name }
	if page := latest(func(earlier *request) bool { return slices.ContainsFunc(earlier.offers, isField) }); page != nil && csrfName.MatchString(slot.name) {
		found.request, found.kind, found.selector = page, "form", slot.name
		return found
	}
	cookie := cmp.Or(s.cookieWith(slot.value), csrfCookies[slot.name])
	switch {
	case csrfName.MatchString(slot.name) && cookie != "":
		found.request, found.kind, found.selector = latest(func(earlier *request) bool { return earlier.replyHeaders.get("Set-Cookie") == "" }), "cookie", cookie
	case csrfName.MatchString(slot.name):
		found.request, found.kind, found.selector = latest((*request).isPage), "form", slot.name
		if strings.HasPrefix(slot.name, "x-") {
			found.selector = "csrf-token"
		}
	case slot.name == "bearer" && v.signIn != nil && v.signIn.number < s.number:
		found.request = latest(func(earlier *request) bool { return earlier == v.signIn || strings.Contains(earlier.resource, "token") })
		found.kind, found.selector = "json", "$..['"+strings.Join(tokenNames, "','")+"']"
	}
	if found.request == nil || found.kind != "cookie" && found.request.replyBody != "" {
		return nil
	}
	v.assumed[slot.name+" comes from the reply to "+found.request.name()] = 1
	found.fallback = "${" + v.Secret(slot.name, slot.value) + ":-}"
	if found.kind == "cookie" {
		return &source{request: found.request, kind: formula, selector: "fromURL(%s)", parent: found, key: slot.name, value: slot.value}
	}
	return found
}

// secret returns the source of a recorded secret: a column of its name, or else a reference.
func (v *visit) secret(name, value string, columns ...string) *source {
	found := &source{kind: reference, key: name, value: value}
	if v.HasColumn != nil {
		columns = append([]string{name}, columns...)
		if i := slices.IndexFunc(columns, v.HasColumn); i >= 0 {
			found.kind, found.name = builtIn, columns[i]
			if slices.Contains(reservedNames, strings.ToLower(found.name)) || !plainKey.MatchString(found.name) {
				found.name = "data:" + found.name
			}
		}
	}
	if found.kind == reference {
		found.name = v.Secret(name, value)
	}
	if len(value) >= 4 && !redact.CommonWord(value) && !usualAccount.MatchString(value) {
		v.settled[value] = found
	}
	return found
}

// escapedSource wraps an environment reference in a journey variable if a value may need escaping in this
// slot, since the exported one may differ from the recorded one. Variables are escaped; references are not.
func (v *visit) escapedSource(from *source, slot *slot) *source {
	if from == nil || from.kind != reference {
		return from
	}
	// A header has no escaping, and without variables it can move to the target.
	if slot.name == "basic-auth" || slot.place == inPlain && !strings.Contains(from.value, "{") {
		return from
	}
	if i := slices.IndexFunc(v.constant, func(c *source) bool { return c.selector == from.name }); i >= 0 {
		return v.constant[i]
	}
	v.constant = append(v.constant, &source{kind: formula, selector: from.name, key: from.key, value: from.value, isString: true})
	return v.constant[len(v.constant)-1]
}

// renews reports whether the value is a token that a later reply may replace under the same name.
func (s *source) renews() bool {
	return len(s.value) >= 8 && (csrfName.MatchString(s.key) || len(s.key) > len("secret") && redact.SecretName(s.key))
}

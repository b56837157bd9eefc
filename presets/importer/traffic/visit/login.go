package visit

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
)

var (
	passwordName = lazyregexp.New(`(?i)passw|passphrase|passcode|client.?secret|` + redact.ShortPassword + `\]?$`)
	passwordSent = lazyregexp.New(`(?i)(passw\w*|passphrase|passcode|client.?secret|` + redact.ShortPassword + `)\]?("|=|>)`)
	// userNames match the user name's field, the likeliest pattern first.
	userNames = []*lazyregexp.Regexp{
		lazyregexp.New(`(?i)user.?(name|id)?\]?$|e-?mail(.?address)?\]?$|login(.?(name|id))?\]?$|^log$|identifier|client.?id`),
		lazyregexp.New(`(?i)name\]?$|account|phone|mobile|^u?id$`),
	}
	// signsIn looks at the last two parts of a path, since a whole site may lie under one such as /auth.
	signsIn = lazyregexp.New(`(?i)^[^?]*(log[-_]?[io]n|sign[-_]?(in|up)|auth(\b|[^o/]|oriz)|session|token|regist|mfa|2fa|otp\b)[^/?]*(/[^/?]*)?/?(\?|$)`)
	// accountPage is what signsIn matches, but is part of the visit once the user has logged in.
	accountPage     = lazyregexp.New(`(?i)^[^?]*(sign[-_]?up|regist|/(sessions|tokens)(/\d[^?]*)?/?(\?|$))`)
	changedPassword = lazyregexp.New(`(?i)(new|old|current).?p(ass|w)`)
	passwordInput   = lazyregexp.New(`(?i)<input[^>]*\stype=["']?password[^>]*>`)
	inputName       = lazyregexp.New(`\sname=["']?([^\s"'>]+)`)
	// loginCall is a remote procedure's name in JSON-RPC, XML-RPC or GWT.
	loginCall = lazyregexp.New(`(?i)("method"\s*:\s*"|<methodName>|\|)[\w./]*(log_?[io]n|sign_?in|authenticate|passw)\w*["<|]`)
	// unnamed matches field names that say nothing of the value, such as args or param1.
	unnamed = lazyregexp.New(`(?i)^([a-z]?|(arg|argument|param|parameter|field|input|value)s?|data)[-_]?\d*(\[\d*\])?$`)
	signsUp = lazyregexp.New(`(?i)^[^?]*(sign[-_]?up|regist)`)
	// trackingCookie matches the cookies of analytics and other third-party scripts.
	trackingCookie = lazyregexp.New(`(?i)^(_ga|_gid|_gat|_gcl|_fb|_hj|_uet|_cl[cs]k|_pk_|_dd_|__utm|__hs|__cf|cf_|__stripe|ajs_|mp_|amp|ph_|optanon|hubspot|intercom)`)
)

func sendsPassword(x *Exchange) bool {
	return !x.reads() && (passwordSent.MatchString(traffic.Unescape(x.Body)) || loginCall.MatchString(x.Body) || slices.ContainsFunc(x.Parts, func(p Part) bool { return passwordName.MatchString(p.Name) }))
}

// credentials returns the slots of a request's password and user name, as far as it has them.
func (s *request) credentials() (password, user *slot) {
	var slots []*slot
	for _, f := range s.fields {
		for _, slot := range f.slots {
			if f.option != "header" && slot.value != "" && !s.reads() {
				slots = append(append(slots, slot), slot.inner...)
			}
		}
	}
	named := func(name *lazyregexp.Regexp) *slot {
		if i := slices.IndexFunc(slots, func(s *slot) bool { return name.MatchString(s.name) && s != password }); i >= 0 {
			return slots[i]
		}
		return nil
	}
	password = named(passwordName)
	return password, cmp.Or(named(userNames[0]), named(userNames[1]))
}

// nameSecrets renames the slots that are secrets by what surrounds them: the fields that a
// page showed as passwords, and a code that is sent to log in.
func (v *visit) nameSecrets() {
	masked := map[string]bool{}
	for _, s := range v.requests {
		s.eachSlot(func(slot *slot) {
			if masked[slot.name] && slot.place != inPath && !passwordName.MatchString(slot.name) {
				slot.name = "password"
			} else if slot.name == "code" && signsIn.MatchString(s.resource) && !s.reads() {
				slot.name = "otp"
			}
		})
		if password, _ := s.credentials(); password == nil && !s.reads() && (loginPath.MatchString(s.resource) || loginCall.MatchString(s.Body)) {
			v.nameArguments(s)
		}
		if !s.isPage() {
			continue
		}
		for _, input := range passwordInput.FindAllString(s.replyBody, -1) {
			if name := inputName.FindStringSubmatch(input); name != nil {
				masked[name[1]] = true
			}
		}
	}
}

// nameArguments deals with a login that passes its password by position. Any argument may
// be that one, so all are secrets, and so is the whole of a body that has no known form.
func (v *visit) nameArguments(s *request) {
	if s.BodyFile == "" && s.Parts == nil && (!utf8.ValidString(s.Body) || strings.Contains(s.Body, "\x00")) && !strings.Contains(s.Headers.get("Content-Type"), "multipart/") {
		v.Lost = append(v.Lost, "the binary body of "+s.name()+", which may hold a password: give it as body: '@FILE'")
		s.fields = slices.DeleteFunc(s.fields, func(f *field) bool { return f.option == "body" })
	}
	var arguments []*slot
	for _, f := range s.fields {
		if f.option == "body" && s.BodyFile == "" && !gjson.Valid(f.raw) {
			f.slots = []*slot{{to: len(f.raw), name: "credentials", value: f.raw, place: inOther}}
		}
		for _, slot := range f.slots {
			if f.option != "header" && slot.value != "" && unnamed.MatchString(slot.name) {
				slot.name, arguments = "credential", append(arguments, slot)
			}
		}
	}
	// What follows the password is short, such as a language or a flag.
	for i, argument := range slices.Backward(arguments) {
		if len(argument.value) >= 4 && argument.value != "true" && argument.value != "false" {
			if argument.name = "password"; i > 0 {
				arguments[i-1].name = "username"
			}
			return
		}
	}
}

func (s *request) callsLogin() bool {
	call := strings.ToLower(loginCall.FindString(s.Body))
	return call != "" && !strings.Contains(call, "passw")
}

// logsIn tells a login from a request that only stores a password. If the path does not look like a
// login's, it must be an early POST with a user name, sent before any session exists.
func (s *request) logsIn() bool {
	password, user := s.credentials()
	opensSession := s.Headers.get("Cookie") == "" || s.replyHeaders.get("Set-Cookie") != ""
	return password != nil && !changedPassword.MatchString(password.name) && (signsIn.MatchString(s.resource) || s.callsLogin() || opensSession && s.Method == http.MethodPost && user != nil && s.number < recent &&
		s.Headers.get("Authorization") == "" && !strings.Contains(strings.ToLower(password.name), "secret"))
}

// findCredentials finds the request that logs in: the first with a password, or the one
// after it if that only signs up. Without passwords, it is
// the first write to a path such as /login.
func (v *visit) findCredentials() {
	for _, s := range v.requests {
		if s.logsIn() && (v.signIn == nil || signsUp.MatchString(v.signIn.resource)) {
			v.signIn = s
		}
	}
	if i := slices.IndexFunc(v.requests, func(s *request) bool { return !s.reads() && loginPath.MatchString(s.resource) || s.callsLogin() }); v.signIn == nil && i >= 0 {
		v.signIn = v.requests[i]
	}
	if v.signIn == nil {
		return
	}
	password, user := v.signIn.credentials()
	// The name may have been asked for on a page of its own.
	for _, earlier := range slices.Backward(v.requests[:v.signIn.number]) {
		if _, named := earlier.credentials(); user == nil && signsIn.MatchString(earlier.resource) {
			user = named
		}
	}
	var references []string
	for _, c := range []struct {
		*slot
		name    string
		columns []string
	}{
		{user, "username", []string{"user", "email", "login", "name"}},
		{password, "password", []string{"pass", "pwd", "secret"}},
	} {
		if c.slot == nil {
			continue
		}
		name := c.name
		if v.HasColumn != nil && v.HasColumn(c.slot.name) {
			name = c.slot.name
		}
		found := v.secret(name, c.value, c.columns...)
		if c.source = v.escapedSource(found, c.slot); found.kind != reference {
			continue
		}
		if references = append(references, found.name); v.HasColumn != nil {
			v.err = fmt.Errorf("--data has no column for the login's field %.40s: name one %s", c.slot.name, c.name)
		}
	}
	if references != nil {
		v.Note("all users log in with %s; for an account each, import again with --data FILE, a CSV file with the columns username and password", strings.Join(references, " and "))
	}
}

var loginPath = lazyregexp.New(`(?i)^[^?]*/(log[-_]?in|sign[-_]?in|auth|authenticate|sessions?|token)(\.\w+)?/?(\?|$)`)

func (x *Exchange) cookies() (pairs [][2]string) {
	for _, h := range x.Headers {
		for pair := range strings.SplitSeq(h.Value, ";") {
			if name, value, ok := strings.Cut(strings.TrimSpace(pair), "="); ok && h.Is("Cookie") {
				pairs = append(pairs, [2]string{name, value})
			}
		}
	}
	return pairs
}

func (s *request) cookieWith(value string) string {
	for _, pair := range s.cookies() {
		if pair[1] == value || traffic.Unescape(pair[1]) == value {
			return pair[0]
		}
	}
	return ""
}

// addCookies handles request cookies that no recorded reply set, and so no user's jar will have. They
// belong to a session that began before the recording, or a script has stored them.
func (v *visit) addCookies() {
	set, dropped := map[string]bool{}, traffic.Counts{}
	var session []string
	for _, s := range v.requests {
		for _, pair := range s.cookies() {
			switch name, value := pair[0], pair[1]; {
			case set[name] || trackingCookie.MatchString(name) || !v.hasReplies && s.number > 0 && (session != nil || v.signIn != nil || len(v.requests[0].cookies()) == 0):
			case len(value) >= 8 && slices.ContainsFunc(v.requests[:s.number], func(earlier *request) bool { return strings.Contains(earlier.replyBody, `"`+value+`"`) }):
				raw := name + "=" + value
				s.fields = append(s.fields, &field{option: "header", name: "Cookie", text: text{raw, []*slot{{from: len(name) + 1, to: len(raw), name: name, value: value}}}})
			case v.signIn != nil:
				dropped[name] = 1
			default:
				session, set[name] = append(session, name+"="+value), true
			}
		}
		for _, h := range s.replyHeaders {
			if name, _, _ := strings.Cut(h.Value, "="); h.Is("Set-Cookie") {
				set[name] = true
			}
		}
	}
	if len(dropped) > 0 {
		v.Note("left out cookies that no recorded reply set, since each user logs in afresh: %s", dropped)
	}
	if session != nil {
		variable := v.Secret("cookie", strings.Join(session, "; "))
		v.Plan.Settings = append(v.Plan.Settings, traffic.Setting("header", "Cookie: ${"+variable+"}"))
		// A request's own Cookie header replaces the target's.
		for _, s := range v.requests {
			if slices.ContainsFunc(s.fields, func(f *field) bool { return f.option == "header" && f.name == "Cookie" }) {
				s.fields = append(s.fields, &field{option: "header", name: "Cookie", text: text{slots: []*slot{{source: &source{kind: reference, name: variable}}}}})
			}
		}
		v.Note("the recording has cookies from before it began, which all users will share as %s: record the login too, to give each its own session", variable)
	}
}

// split returns the requests that establish the session, and the rest.
func (v *visit) split() (login, journey []*request) {
	if v.signIn != nil {
		v.markLogin()
	}
	for _, s := range v.requests {
		if s.inLogin {
			login = append(login, s)
		} else {
			journey = append(journey, s)
		}
	}
	if journey == nil {
		return nil, login // logging in is then what is measured
	}
	return login, journey
}

func (v *visit) markLogin() {
	before, after := v.requests[:v.signIn.number], v.requests[v.signIn.number+1:]
	v.signIn.inLogin = true
	for _, s := range slices.Backward(before) {
		if s.isPage() { // the form, whose cookie the login may need
			s.inLogin = true
			break
		}
	}
	for _, s := range before {
		if s.inLogin = s.inLogin || signsIn.MatchString(s.resource); s.inLogin && !s.reads() && signsUp.MatchString(s.resource) {
			v.Note("each user signs up with %s when it logs in, which a server allows once for each account: give each run new ones with --data", s.name())
		}
	}
	// A second factor, or the fetching of a token, follows before any other write.
	for _, s := range after {
		previous := v.redirectTo(s)
		s.inLogin = signsIn.MatchString(s.resource) && (!s.reads() && !accountPage.MatchString(s.resource) || s.givesBearer()) ||
			previous != nil && previous.inLogin && (s.redirects() || strings.Contains(s.resource, "?") || s.replyHeaders.get("Set-Cookie") != "" && signsIn.MatchString(s.resource))
		if !s.inLogin && !s.reads() || s.number > v.signIn.number+recent/2 {
			break
		}
	}
	for _, s := range slices.Backward(v.requests) {
		for _, c := range s.captures {
			s.inLogin = s.inLogin || slices.ContainsFunc(c.users, func(user *request) bool { return user.inLogin })
		}
		if previous := v.redirectTo(s); previous != nil && s.inLogin {
			previous.inLogin = true
		}
	}
}

// landing returns the Location capture and the path that prove that a redirecting login succeeded. The
// status cannot, since a refusal often redirects too. The path is empty if it may differ between users.
func (v *visit) landing() (location *source, page string) {
	if v.signIn == nil || !v.signIn.redirects() {
		return nil, ""
	}
	location = v.signIn.header("Location")
	_, page = traffic.SplitURL(location.value)
	for known := range v.settled {
		if strings.Contains(traffic.Unescape(page), known) {
			return nil, ""
		}
	}
	if len(location.users) > 0 || traffic.Shape(page) != page || strings.Count(strings.Trim(page, "/"), "/") > 0 || !strings.HasPrefix(page, "/") {
		return nil, ""
	}
	return location, page
}

func (s *request) givesBearer() bool {
	return slices.ContainsFunc(s.captures, func(c *source) bool {
		return slices.ContainsFunc(c.users, func(user *request) bool { return strings.HasSuffix(user.Headers.get("Authorization"), " "+c.value) })
	})
}

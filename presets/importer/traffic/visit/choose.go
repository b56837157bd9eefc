package visit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/dial"
)

var (
	staticKinds = []string{"image", "script", "stylesheet", "style", "font", "media", "audio", "video", "manifest", "texttrack"}
	staticType  = lazyregexp.New(`^(image|font|audio|video)/|javascript|ecmascript|^text/css|font|wasm`)
	signOut     = lazyregexp.New(`(?i)/(log|sign)[-_]?(out|off)(\.\w+)?/?$|^DELETE .*/sessions?/?$`)
)

func (x *Exchange) isStatic() bool {
	if !x.reads() {
		return false
	}
	_, resource := traffic.SplitURL(x.URL)
	// Older APIs answer with JSON under the type of a script.
	fetched := x.kind == "xhr" || x.kind == "fetch" || x.Headers.get("X-Requested-With") != ""
	return slices.Contains(staticKinds, x.kind) || slices.Contains(staticKinds, x.Headers.get("Sec-Fetch-Dest")) ||
		(staticType.MatchString(x.replyType) || strings.HasPrefix(x.Headers.get("Accept"), "image/")) && !fetched ||
		traffic.StaticExtension(resource) != "" && (x.status >= 400 || !strings.Contains(x.replyType, "html"))
}

// choose returns the exchanges to replay, and names the rest.
func (v *visit) choose(all []*Exchange) (kept []*Exchange) {
	v.chooseHosts(all)
	others, static, cached, streams := traffic.Counts{}, traffic.Counts{}, traffic.Counts{}, traffic.Counts{}
	failed, unwanted, before, after := traffic.Counts{}, traffic.Counts{}, traffic.Counts{}, traffic.Counts{}
	for _, x := range all {
		switch upgrade := strings.HasPrefix(x.URL, "ws") || x.status == http.StatusSwitchingProtocols || x.Headers.get("Upgrade") == "websocket"; {
		case upgrade:
			_, resource := traffic.SplitURL("http" + strings.TrimPrefix(strings.TrimPrefix(x.URL, "ws"), "http"))
			streams[traffic.Shape(resource)]++
		case x.host == "": // such as data:, which is no request
		case !slices.Contains(v.hosts, x.host):
			others[x.host]++
		case x.isStatic():
			file, _, _ := strings.Cut(x.resource, "?")
			if name := path.Base(file); traffic.StaticExtension(name) != "" && len(name) <= 32 {
				static[name]++
			} else {
				static[traffic.Shape(file)]++
			}
		case x.cached || x.changesOrigin() || x.Method == http.MethodOptions && x.Headers.get("Access-Control-Request-Method") != "":
			cached[x.name()]++
		case strings.Contains(x.replyType+x.Headers.get("Accept"), "text/event-stream") && x.reads():
			streams[traffic.Shape(x.resource)]++
		case v.hasReplies && (x.status < 200 || x.status >= 400):
			failed[fmt.Sprintf("%s: %s", x.name(), cmp.Or(strings.TrimPrefix(fmt.Sprint(x.status), "0"), "no reply"))]++
		case !v.Wants(x.Method) || x.Method == http.MethodConnect:
			unwanted[x.Method]++
		case len(after) == 0 && signOut.MatchString(x.name()) && !slices.ContainsFunc(kept, sendsPassword) && slices.ContainsFunc(all, sendsPassword):
			for _, old := range append(kept, x) {
				before[old.name()]++
			}
			kept = nil
		case len(after) > 0 || kept != nil && signOut.MatchString(x.name()):
			after[x.name()]++
		default:
			if at := refusedLogin(kept, x); at >= 0 {
				failed[x.name()+": tried again"]++
				kept = kept[:at]
			}
			kept = append(kept, x)
		}
	}
	for _, left := range []struct {
		traffic.Counts
		why string
	}{
		{others, "to hosts other than " + strings.Join(v.hosts, ", ") + ", which --host chooses"},
		{static, "for static files"},
		{cached, "that a cache answered, or that were only for CORS or a move to HTTPS"},
		{streams, "for a WebSocket or an event stream"},
		{failed, "that failed in the recording"},
		{unwanted, "with other methods"},
		{before, "of an earlier session, up to its logout"},
		{after, "from the logout on, since a user stays logged in between journeys"},
	} {
		if len(left.Counts) > 0 {
			v.Note("left out %s %s: %s", units.Plural(left.Total(), "request"), left.why, left.Counts)
		}
	}
	return kept
}

// changesOrigin reports a redirect to the same path under another scheme or name, which the target will not repeat.
func (x *Exchange) changesOrigin() bool {
	location := x.replyHeaders.get("Location")
	host, resource := traffic.SplitURL(location)
	return x.redirects() && x.reads() && host != "" && resource == x.resource && location != x.URL
}

// refusedLogin returns the index of a failed login that x retries, at most two requests back, or -1.
func refusedLogin(kept []*Exchange, x *Exchange) int {
	for i := len(kept) - 1; i >= max(len(kept)-2, 0) && sendsPassword(x) && signsIn.MatchString(x.resource); i-- {
		if kept[i].resource == x.resource && sendsPassword(kept[i]) && kept[i].Body != x.Body {
			return i
		}
	}
	return -1
}

// chooseHosts takes the target's host if it was recorded, or else the busiest one of the site that was visited.
func (v *visit) chooseHosts(all []*Exchange) {
	hosts, site := traffic.Counts{}, ""
	for _, x := range all {
		if x.host == "" || x.isStatic() || x.redirects() && x.reads() && site == "" {
			continue
		}
		if hosts[x.host] += 2; !x.reads() && !strings.HasPrefix(x.kind, "ping") {
			hosts[x.host]++
		}
		if site == "" && x.isPage() {
			site = siteOf(x.host)
		}
	}
	target, _ := traffic.SplitURL(v.Target)
	names := hosts.Names()
	switch {
	case v.Hosts != nil:
		if v.hosts = slices.DeleteFunc(names, func(host string) bool { return !v.WantsHost(host) }); len(v.hosts) == 0 {
			v.hosts = v.Hosts
		}
	case hosts[target] > 0:
		v.hosts = []string{target}
	case len(names) > 0:
		v.hosts = []string{names[max(slices.IndexFunc(names, func(host string) bool { return siteOf(host) == site }), 0)]}
	case len(all) > 0:
		v.hosts = []string{all[0].host}
	}
}

// siteOf returns the last two labels of a name, or three for one such as shop.co.uk.
func siteOf(host string) string {
	host = traffic.Hostname(host)
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	labels := strings.Split(host, ".")
	keep := 2
	if n := len(labels); n > 2 && len(labels[n-1]) == 2 && len(labels[n-2]) <= 3 {
		keep = 3
	}
	return strings.Join(labels[max(len(labels)-keep, 0):], ".")
}

// noteMissing says what the recording lacks, and puts back the token that a sanitised export has lost.
func (v *visit) noteMissing(kept []*Exchange) {
	if !v.hasReplies {
		v.Note("no replies were recorded, so there are no think times and no expected statuses, and ids are sent as they are: a HAR file has all of those")
		return
	}
	bodiless := traffic.Counts{}
	for _, x := range kept {
		if x.replyBody == "" && x.status == http.StatusOK && (x.isPage() || strings.Contains(x.replyType, "json")) && x.Method != http.MethodHead {
			bodiless[x.name()]++
		}
		if x.Body == "" && x.Parts == nil && x.bodySize > 0 && !x.reads() {
			v.Lost = append(v.Lost, "the body of "+x.name()+", which was not recorded")
		}
	}
	if len(bodiless) > 0 {
		v.Note("the recording lacks the bodies of these replies, so no value can be followed from them: %s", bodiless)
	}
	if slices.ContainsFunc(kept, func(x *Exchange) bool {
		return x.Headers.get("Cookie")+x.Headers.get("Authorization")+x.replyHeaders.get("Set-Cookie") != ""
	}) {
		return
	}
	advice := "It has no login either, so if the site needs one, record that too, or export with sensitive data"
	if slices.ContainsFunc(kept, sendsPassword) {
		advice = "Each user gets its own cookies by logging in"
	}
	v.Note("the recording has no Cookie, Set-Cookie or Authorization header, which a sanitised export leaves out. %s", advice)
	for i, x := range kept {
		if token := tokenIn(x); token != "" && !slices.ContainsFunc(kept[i+1:], func(later *Exchange) bool { return later.holds(token) }) {
			v.assumed["the token in the reply to "+x.name()+" is sent as a bearer token"] = 1
			for _, later := range kept[i+1:] {
				if !later.isPage() && !later.redirects() {
					later.Headers = slices.Insert(later.Headers, 0, dial.Header{Name: "Authorization", Value: "Bearer " + token})
				}
			}
		}
	}
}

var tokenNames = []string{"access_token", "accessToken", "token", "jwt", "auth_token", "authToken"}

// tokenIn returns what looks like the token of a login.
func tokenIn(x *Exchange) string {
	if !sendsPassword(x) && !signsIn.MatchString(x.resource) || csrfName.MatchString(x.resource) {
		return ""
	}
	for _, within := range []string{"", "*.", "data.*."} {
		for _, name := range tokenNames {
			if token := gjson.Get(x.replyBody, within+name).Str; len(token) >= 8 && gjson.Valid(x.replyBody) {
				return token
			}
		}
	}
	return ""
}

func (x *Exchange) holds(value string) bool {
	return strings.Contains(traffic.Unescape(x.resource), value) || strings.Contains(x.Body, value) || strings.Contains(traffic.Unescape(x.Body), value) ||
		slices.ContainsFunc(x.Headers, func(h dial.Header) bool { return strings.Contains(h.Value, value) })
}

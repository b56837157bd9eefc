// Package visit turns a browser recording into a journey. It correlates values that came in one
// reply and were sent in a later request, so that any user can replay it.
package visit

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/dial"
)

const maxRequests = 2000

// An Exchange is a recorded request, with its reply if that was recorded too.
type Exchange struct {
	Method, URL string
	Headers     Headers
	Body        string
	BodyFile    string // the value of --body, if a file has it
	Parts       []Part // of a multipart form that is not in Body
	Follows     bool   // the client followed redirects without recording them

	start, end time.Time
	kind       string // as the browser's tools name it, such as xhr or image
	cached     bool
	folded     bool // Safari has made one entry of a POST and its redirect
	bodySize   int  // as sent; the recording may hold less

	status       int // 0 if there is no reply
	replyHeaders Headers
	replyType    string
	replyBody    string

	host, resource string
}

// A Part is one field of a multipart form.
type Part struct {
	Name, Value string
	// Written marks a Value that is in the syntax of -F already.
	Written bool

	filename, contentType string
	isFile                bool
}

// Headers are those of a request or a reply.
type Headers []dial.Header

func (h Headers) get(name string) string {
	if i := slices.IndexFunc(h, func(h dial.Header) bool { return h.Is(name) }); i >= 0 {
		return h[i].Value
	}
	return ""
}

func (x *Exchange) reads() bool { return x.Method == http.MethodGet || x.Method == http.MethodHead }

func (x *Exchange) redirects() bool { return x.status/100 == 3 && x.status != 304 }

// name holds no secret, so notes can use it.
func (x *Exchange) name() string { return x.Method + " " + traffic.Shape(x.resource) }

// isPage reports a request for something that the browser showed, as far as the recording tells.
func (x *Exchange) isPage() bool {
	if x.replyType != "" || x.redirects() {
		return strings.Contains(x.replyType, "html") && !x.redirects()
	}
	accept := x.Headers.get("Accept")
	return x.Method == http.MethodGet && (accept == "" || strings.Contains(accept, "html"))
}

// A visit is a recording that is being made into a journey.
type visit struct {
	traffic.Options
	traffic.Result

	requests []*request
	hosts    []string // whose requests are kept
	// signIn is the request that sends the password, if any.
	signIn *request
	// hasReplies is false for curl commands.
	hasReplies bool

	sources  map[string][]*source // by their values
	wanted   map[string]bool      // the values that requests send
	settled  map[string]*source   // the values that no reply gave: nil if they are sent as recorded
	constant []*source            // the variables that the setup sets
	origins  traffic.Counts       // where the references' values were sent
	assumed  traffic.Counts
	err      error
}

// Import makes a plan with a login and one journey.
func Import(exchanges []*Exchange, options traffic.Options) (traffic.Result, error) {
	v := &visit{
		Options: options, sources: map[string][]*source{}, wanted: map[string]bool{}, settled: map[string]*source{},
		origins: traffic.Counts{}, assumed: traffic.Counts{},
	}
	v.hasReplies = slices.ContainsFunc(exchanges, func(x *Exchange) bool { return x.status != 0 })
	exchanges = v.unfold(exchanges)
	slices.SortStableFunc(exchanges, func(a, b *Exchange) int { return a.start.Compare(b.start) })
	for _, x := range exchanges {
		x.host, x.resource = traffic.SplitURL(x.URL)
	}
	kept := v.choose(exchanges)
	switch {
	case len(kept) == 0:
		return traffic.Result{}, errors.New(strings.Join(append([]string{"no request is left to send"}, v.Notes...), "; "))
	case len(kept) > maxRequests:
		return traffic.Result{}, fmt.Errorf("the recording has %s, and a journey may have %d: record a shorter visit", units.Plural(len(kept), "request"), maxRequests)
	}
	v.noteMissing(kept)
	for _, x := range kept {
		v.requests = append(v.requests, v.newRequest(x))
	}
	v.nameSecrets()
	v.findCredentials()
	v.addCookies()
	for _, s := range v.requests {
		s.eachSlot(v.want)
		v.wanted[s.resource], v.wanted[s.URL] = true, true
	}
	for _, s := range v.requests {
		v.follow(s)
		v.index(s)
	}
	v.write(v.split())
	return v.Result, v.err
}

package visit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/dial"
)

// unfold puts back the forms that Safari's export lacks. Of a POST that was redirected it
// has only the GET that followed, with the POST's body.
func (v *visit) unfold(recorded []*Exchange) (all []*Exchange) {
	for _, x := range recorded {
		if x.folded {
			all = v.restoreForm(all, x)
			x.Body, x.folded = "", false
		}
		all = append(all, x)
	}
	return all
}

// restoreForm adds the POST that led to x. Most forms go to the address of their own page.
func (v *visit) restoreForm(all []*Exchange, x *Exchange) []*Exchange {
	// Later versions list each redirect, but still leave the body with the last request.
	for _, hop := range slices.Backward(all) {
		if !hop.redirects() {
			break
		} else if !hop.reads() && hop.Body == "" {
			hop.Body = x.Body
			return all
		}
	}
	page := x.Headers.get("Referer")
	_, landing := traffic.SplitURL(x.URL)
	host, resource := traffic.SplitURL(page)
	contentType := "application/x-www-form-urlencoded"
	if boundary, _, _ := strings.Cut(x.Body, "\r\n"); strings.HasPrefix(boundary, "--") {
		contentType = "multipart/form-data; boundary=" + boundary[2:]
	} else if readForm(x.Body) == nil || host == "" {
		v.Lost = append(v.Lost, "the request that was redirected to "+traffic.Shape(landing)+", whose address Safari does not export")
		return all
	}
	v.assumed["the form that led to "+traffic.Shape(landing)+" is sent to its own page, "+traffic.Shape(resource)+", where Safari exports no redirect"] = 1
	post := &Exchange{
		Method: http.MethodPost, URL: page, Body: x.Body, start: x.start, end: x.start, status: http.StatusFound, folded: true,
		Headers:      Headers{{Name: "Content-Type", Value: contentType}, {Name: "Origin", Value: page}},
		replyHeaders: Headers{{Name: "Location", Value: landing}},
	}
	post.Headers = append(post.Headers, slices.DeleteFunc(slices.Clone(x.Headers), func(h dial.Header) bool { return h.Is("Cookie") || post.Headers.get(h.Name) != "" })...)
	// The redirect set the cookies that the browser has now. Those from before the recording show in earlier requests.
	for _, pair := range x.cookies() {
		post.replyHeaders = append(post.replyHeaders, dial.Header{Name: "Set-Cookie", Value: pair[0] + "=" + pair[1]})
	}
	return append(all, post)
}

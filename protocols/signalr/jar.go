package signalr

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync"
)

// A browser keeps no fewer (RFC 6265).
const maxCookies, maxCookieSize = 50, 4 << 10

// A jar ignores cookies beyond the limits, since every poll could bring new ones.
type jar struct {
	*cookiejar.Jar
	mu    sync.Mutex
	known []cookieKey
}

type cookieKey struct{ host, domain, path, name string }

func newJar() *jar {
	inner, _ := cookiejar.New(nil) // never fails
	return &jar{Jar: inner}
}

func (j *jar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, cookie := range cookies {
		key := cookieKey{u.Host, cookie.Domain, cookie.Path, cookie.Name}
		known := slices.Contains(j.known, key)
		if len(cookie.Raw) > maxCookieSize || !known && len(j.known) == maxCookies {
			continue
		}
		if !known {
			j.known = append(j.known, key)
		}
		j.Jar.SetCookies(u, []*http.Cookie{cookie})
	}
}

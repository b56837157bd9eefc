package serve

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// HubAccessKey signs the tokens of the stand-in for Azure SignalR Service.
const HubAccessKey = "knee-demo-key"

const maxRESTBody = 1 << 20

type identityKey struct{}

// mountService adds what a serverless Azure SignalR Service offers to listeners and senders.
func (h *hub) mountService(mux *http.ServeMux) {
	mux.HandleFunc("POST /client/negotiate", asClient(h.negotiate))
	mux.HandleFunc("/client/{$}", asClient(h.serveTransport))
	audiences := map[string]func(identity, string) string{
		"":                    func(i identity, _ string) string { return i.everyone() },
		"/users/{name}":       identity.userNamed,
		"/groups/{name}":      identity.group,
		"/connections/{name}": identity.connection,
	}
	for prefix, send := range map[string]string{"/api/hubs/{hub}": "/:send", "/api/v1/hubs/{hub}": ""} {
		for path, channel := range audiences {
			mux.HandleFunc("POST "+prefix+path+send, asServer(func(r *http.Request, in identity) int {
				return h.sendByREST(r, channel(in, r.PathValue("name")))
			}))
		}
		mux.HandleFunc("PUT "+prefix+"/groups/{name}/connections/{id}", asServer(h.changeGroup(h.channels.join)))
		mux.HandleFunc("DELETE "+prefix+"/groups/{name}/connections/{id}", asServer(h.changeGroup(h.channels.leave)))
	}
}

// authorize checks a token's signature, expiry and audience, and returns its user.
func authorize(r *http.Request, resource string) (user string, ok bool) {
	scheme, host := "http://", r.Host
	if r.TLS != nil {
		scheme = "https://"
	}
	if colon := strings.LastIndex(host, ":"); colon > strings.LastIndex(host, "]") {
		host = host[:colon]
	}
	var claims struct {
		jwt.RegisteredClaims
		NameID string `json:"nameid"`
	}
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.URL.Query().Get("access_token"))
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(HubAccessKey), nil },
		jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired(), jwt.WithAudience(scheme+host+resource))
	return claims.NameID, err == nil
}

func asClient(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		names := r.URL.Query()["hub"]
		if len(names) != 1 || names[0] == "" {
			http.Error(w, "Give the hub once.", http.StatusBadRequest)
			return
		}
		who := identity{hub: strings.ToLower(names[0])}
		var ok bool
		if who.user, ok = authorize(r, "/client/?hub="+who.hub); !ok {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r.WithContext(context.WithValue(r.Context(), identityKey{}, who)))
	}
}

func asServer(serve func(*http.Request, identity) (status int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		version := r.URL.Query().Get("api-version")
		switch _, ok := authorize(r, r.URL.EscapedPath()); {
		case !ok:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/api/hubs/") && version != "2022-06-01" && version != "2024-12-01":
			http.Error(w, "Give api-version.", http.StatusBadRequest)
		default:
			w.WriteHeader(serve(r, identity{hub: strings.ToLower(r.PathValue("hub"))}))
		}
	}
}

func (h *hub) sendByREST(r *http.Request, channel string) (status int) {
	var m hubMessage
	body, err := readBounded(r.Body)
	switch {
	case !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		return http.StatusUnsupportedMediaType
	case len(body) > maxRESTBody:
		return http.StatusRequestEntityTooLarge
	case err != nil || decodeJSON(body, &m) != nil || m.Target == "":
		return http.StatusBadRequest
	}
	h.count.Add(1)
	h.publish(channel, m.Target, m.Arguments)
	return http.StatusAccepted
}

func (h *hub) changeGroup(change func(*hubClient, string)) func(*http.Request, identity) int {
	return func(r *http.Request, in identity) int {
		for _, c := range h.channels.in(in.connection(r.PathValue("id"))) {
			change(c, in.group(r.PathValue("name")))
			return http.StatusOK
		}
		return http.StatusNotFound
	}
}

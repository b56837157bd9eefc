package serve

import (
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	shopProducts  = 24
	tokenLifetime = 45 * time.Second
	// An order is packed this long after it was placed.
	packingTime = 300 * time.Millisecond
)

// A shop has a login form, sessions, tokens that expire, and orders. Its few database
// connections for orders give it a knee at about 100 a second. All that it hands out is
// signed, so it keeps nothing for a user.
type shop struct {
	*countedTarget
	key              []byte
	catalog, ordered *queue
	orders           atomic.Int64
}

func newShop(s *countedTarget) http.Handler {
	p := &shop{countedTarget: s, key: []byte(rand.Text()), catalog: s.queueOf(16), ordered: s.queueOf(2)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /shop/login", p.loginForm)
	mux.HandleFunc("POST /shop/login", p.login)
	mux.HandleFunc("GET /shop/{$}", p.withSession(p.home))
	mux.HandleFunc("POST /shop/api/token", p.withSession(p.token))
	mux.HandleFunc("GET /shop/api/products", p.products)
	mux.HandleFunc("GET /shop/api/products/{id}", p.product)
	mux.HandleFunc("POST /shop/api/orders", p.withSession(p.withToken(p.order)))
	mux.HandleFunc("GET /shop/api/orders/{id}", p.withSession(p.withToken(p.orderState)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count.Add(1)
		mux.ServeHTTP(w, r)
	})
}

func (p *shop) sign(text string) string {
	mac := hmac.New(sha256.New, p.key)
	mac.Write([]byte(text))
	return hex.EncodeToString([]byte(text)) + "." + hex.EncodeToString(mac.Sum(nil)[:12])
}

// verify returns what follows prefix in a text that the shop has signed.
func (p *shop) verify(signed, prefix string) (rest string, ok bool) {
	encoded, _, _ := strings.Cut(signed, ".")
	text, _ := hex.DecodeString(encoded)
	rest, ok = strings.CutPrefix(string(text), prefix)
	return rest, ok && hmac.Equal([]byte(p.sign(string(text))), []byte(signed))
}

func (p *shop) query(ctx context.Context, w http.ResponseWriter, q *queue, mean time.Duration) bool {
	ok := p.work(ctx, q, mean)
	if !ok {
		http.Error(w, "no database connection is free", http.StatusServiceUnavailable)
	}
	return ok
}

func (p *shop) loginForm(w http.ResponseWriter, _ *http.Request) {
	visitor := rand.Text()
	http.SetCookie(w, &http.Cookie{Name: "visitor", Value: visitor, Path: "/shop", HttpOnly: true})
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, "<form method=\"post\">\n<input name=\"user\">\n<input name=\"password\" type=\"password\">\n"+
		"<input name=\"_csrf\" type=\"hidden\" value=\"%s\">\n</form>\n", p.sign("form of "+visitor))
}

// login takes any password that is not empty.
func (p *shop) login(w http.ResponseWriter, r *http.Request) {
	formOf, signed := p.verify(r.PostFormValue("_csrf"), "form of ")
	visitor, err := r.Cookie("visitor")
	switch user := r.PostFormValue("user"); {
	case err != nil || !signed || formOf != visitor.Value:
		http.Error(w, "the CSRF token is missing or wrong", http.StatusForbidden)
	case user == "" || r.PostFormValue("password") == "":
		http.Error(w, "give a user and a password", http.StatusForbidden)
	case sleep(r.Context(), 50*time.Millisecond):
		http.SetCookie(w, &http.Cookie{Name: "session", Value: p.sign("session of " + user), Path: "/shop", HttpOnly: true})
		http.Redirect(w, r, "/shop/", http.StatusSeeOther)
	}
}

type userHandler func(w http.ResponseWriter, r *http.Request, user string)

func (p *shop) withSession(next userHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if session, err := r.Cookie("session"); err == nil {
			if user, ok := p.verify(session.Value, "session of "); ok {
				next(w, r, user)
				return
			}
		}
		http.Error(w, "log in at /shop/login", http.StatusUnauthorized)
	}
}

func (p *shop) withToken(next userHandler) userHandler {
	return func(w http.ResponseWriter, r *http.Request, user string) {
		issued, ok := p.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "token of "+user+" at ")
		if at, _ := strconv.ParseInt(issued, 10, 64); !ok || time.Since(time.Unix(at, 0)) > tokenLifetime {
			http.Error(w, "the token is missing or has expired", http.StatusUnauthorized)
			return
		}
		next(w, r, user)
	}
}

func (*shop) home(w http.ResponseWriter, _ *http.Request, user string) {
	fmt.Fprintf(w, "<h1>Welcome, %s</h1>\n", html.EscapeString(user))
}

func (p *shop) token(w http.ResponseWriter, _ *http.Request, user string) {
	writeJSON(w, http.StatusOK, map[string]string{"access_token": p.sign(fmt.Sprintf("token of %s at %d", user, time.Now().Unix()))})
}

type product struct {
	ID    int `json:"id"`
	Price int `json:"price"`
	Stock int `json:"stock"`
}

func productOf(id int) product { return product{id, 5 + id*7%40, id % 4} }

// shopCatalog is the list of products as JSON, plain and compressed.
var shopCatalog = sync.OnceValues(func() (plain, compressed string) {
	var list struct {
		Items []product `json:"items"`
	}
	for id := 1; id <= shopProducts; id++ {
		list.Items = append(list.Items, productOf(id))
	}
	text, _ := json.Marshal(list) // numbers always encode
	var out strings.Builder
	z := gzip.NewWriter(&out)
	_, _ = z.Write(text)
	_ = z.Close()
	return string(text), out.String()
})

func (p *shop) products(w http.ResponseWriter, r *http.Request) {
	if !p.query(r.Context(), w, p.catalog, 8*time.Millisecond) {
		return
	}
	body, compressed := shopCatalog()
	if w.Header().Set("Content-Type", "application/json"); strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		body = compressed
	}
	fmt.Fprint(w, body)
}

func (p *shop) product(w http.ResponseWriter, r *http.Request) {
	if id, _ := strconv.Atoi(r.PathValue("id")); id < 1 || id > shopProducts {
		http.NotFound(w, r)
	} else if p.query(r.Context(), w, p.catalog, 3*time.Millisecond) {
		writeJSON(w, http.StatusOK, productOf(id))
	}
}

type order struct {
	ID    string `json:"id"`
	State string `json:"state"`
}

func (p *shop) order(w http.ResponseWriter, r *http.Request, _ string) {
	var wanted struct{ Item int }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&wanted)
	switch {
	case err != nil || wanted.Item < 1 || wanted.Item > shopProducts:
		http.Error(w, `order a product, as in {"item":7}`, http.StatusUnprocessableEntity)
	case productOf(wanted.Item).Stock == 0:
		http.Error(w, "that product is sold out", http.StatusConflict)
	case p.query(r.Context(), w, p.ordered, 20*time.Millisecond):
		writeJSON(w, http.StatusCreated, order{fmt.Sprintf("%d-%d", p.orders.Add(1), time.Now().UnixMilli()), "placed"})
	}
}

func (*shop) orderState(w http.ResponseWriter, r *http.Request, _ string) {
	state := order{r.PathValue("id"), "placed"}
	_, placed, _ := strings.Cut(state.ID, "-")
	if at, _ := strconv.ParseInt(placed, 10, 64); time.Since(time.UnixMilli(at)) >= packingTime {
		state.State = "packed"
	}
	writeJSON(w, http.StatusOK, state)
}

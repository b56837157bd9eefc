package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/knee/knee/internal/testrig"
)

// A careless target refuses everything, and quotes a secret wherever its protocol has room.
type careless struct{ secret string }

func (c careless) complaint() string {
	return fmt.Sprintf("refusing %s %s %s", c.secret, url.QueryEscape(c.secret), base64.StdEncoding.EncodeToString([]byte("me:"+c.secret)))
}

func jsonText(text string) []byte {
	quoted, _ := json.Marshal(text)
	return quoted
}

func (c careless) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/socket", "/hub":
		c.serveSocket(w, r)
	case "/grant":
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: c.secret})
		fmt.Fprintf(w, `{"value":%s}`, jsonText(c.secret))
	case "/moved":
		http.Redirect(w, r, "/login/"+url.PathEscape(c.secret)+"?from="+url.QueryEscape(c.secret), http.StatusFound)
	case "/refusing/negotiate":
		fmt.Fprintf(w, `{"error":%s}`, jsonText(c.complaint()))
	default:
		w.Header().Set("X-Debug", c.complaint())
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"errorCode":%s,"message":%s}`, jsonText(c.secret), jsonText(c.complaint()))
	}
}

var invocationID = regexp.MustCompile(`"invocationId":"[^"]*"`)

func (c careless) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, _, _, err := ws.UpgradeHTTP(r, w)
	if err != nil {
		return
	}
	defer conn.Close()
	for message, _, err := wsutil.ReadClientData(conn); err == nil; message, _, err = wsutil.ReadClientData(conn) {
		answer := ws.NewTextFrame([]byte("{}\x1e"))
		if r.URL.Path == "/socket" {
			answer = ws.NewCloseFrame(ws.NewCloseFrameBody(ws.StatusPolicyViolation, c.complaint()))
		} else if id := invocationID.Find(message); id != nil {
			answer = ws.NewTextFrame(fmt.Appendf(nil, "{\"type\":3,%s,\"error\":%s}\x1e", id, jsonText(c.complaint())))
		}
		_ = ws.WriteFrame(conn, answer)
	}
}

func (c careless) serveRedis(conn net.Conn) {
	buf := make([]byte, 64<<10)
	for n, err := conn.Read(buf); err == nil; n, err = conn.Read(buf) {
		commands := strings.Count("\n"+string(buf[:n]), "\n*")
		_, _ = conn.Write([]byte(strings.Repeat("-ERR "+c.complaint()+"\r\n", commands)))
	}
}

// start returns what stands for WEB, GRPC and REDIS in a command line.
func (c careless) start(t *testing.T) (addresses []string) {
	web, calls := httptest.NewServer(c), testrig.Listen(t)
	t.Cleanup(web.Close)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return status.Error(codes.PermissionDenied, c.complaint())
	}))
	t.Cleanup(server.Stop)
	go func() { _ = server.Serve(calls) }()
	return []string{"WEB", web.Listener.Addr().String(), "GRPC", calls.Addr().String(), "REDIS", testrig.Serve(t, c.serveRedis)}
}

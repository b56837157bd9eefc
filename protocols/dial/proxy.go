package dial

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/httphead"
)

const (
	proxyPort     = 1080 // as in curl
	maxProxyReply = 64 << 10
)

// Proxy names an HTTP proxy. HTTP_PROXY and the like are ignored, so that no run measures a proxy by accident.
type Proxy struct {
	address       string // host:port, or empty for none
	urlLogin      string
	login         string
	alwaysTunnels bool
}

// Given reports whether connections go through a proxy.
func (p *Proxy) Given() bool { return p.address != "" }

func (p *Proxy) options() []option.Option {
	return []option.Option{
		{Name: "proxy", Short: "x", Arg: "ADDRESS", Routes: true, Help: "go through this HTTP proxy, as [USER:PASSWORD@]HOST:PORT", Set: p.setAddress},
		{Name: "proxy-user", Arg: "USER:PASSWORD", Secret: true, Routes: true, Help: "basic authentication at the proxy", Set: option.Text(&p.login)},
		{Name: "proxytunnel", Routes: true, Help: "ask the proxy for a tunnel even for plain HTTP", Set: option.Switch(&p.alwaysTunnels)},
	}
}

func (p *Proxy) setAddress(text string) error {
	if p.address, p.urlLogin = "", ""; text == "" {
		return nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	schemes := []protocol.Scheme{{Name: "http", Port: proxyPort}}
	if _, ok := protocol.FindScheme(schemes, text); !ok {
		return errors.New("give an http:// proxy, which also carries TLS: knee has no SOCKS, and no TLS to the proxy itself")
	}
	u, err := ParseURL(text, schemes)
	if err != nil || len(u.Servers) > 1 || u.Servers[0].ports() > 1 || len(u.Resource) > 1 {
		return errors.New("write it as HOST:PORT or USER:PASSWORD@HOST:PORT, with any / ? # in the password as %2F %3F %23")
	}
	if p.address = u.Servers[0].Address(); u.User != nil {
		password, _ := u.User.Password()
		p.urlLogin = u.User.Username() + ":" + password
	}
	return nil
}

func (p *Proxy) check(unixSocket string) error {
	switch {
	case p.Given() && unixSocket != "":
		return errors.New("give either --proxy or --unix-socket")
	case !p.Given() && (p.login != "" || p.alwaysTunnels):
		return errors.New("--proxy-user and --proxytunnel need --proxy, which is not read from the environment")
	case p.login != "" && !strings.Contains(p.login, ":"):
		return errors.New("--proxy-user: write it as USER:PASSWORD")
	}
	return nil
}

// header returns the Proxy-Authorization line, or "".
func (p *Proxy) header() string {
	if login := cmp.Or(p.login, p.urlLogin); login != "" {
		return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login)) + "\r\n"
	}
	return ""
}

// A Forwarding is what each request needs when it goes through a proxy without a tunnel.
type Forwarding struct {
	Origin string // goes before the path
	Header string // a whole line, or empty
}

// Forwarding returns nil if the call needs a CONNECT tunnel, or there is no proxy.
func (d *Dialer) Forwarding(options Options) *Forwarding {
	if !d.proxy.Given() || !options.Forwardable || d.proxy.alwaysTunnels || d.secure(options) {
		return nil
	}
	// --resolve needs a tunnel: a forwarding proxy resolves the name itself, or sends the IP as the Host.
	host, port, _, err := d.destination(options.Address, options.Slot)
	if err != nil || d.names.overridden(host, port) != nil {
		return nil
	}
	return &Forwarding{"http://" + strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(int(port))), ":80"), d.proxy.header()}
}

// connectByProxy also returns how long it took to connect to the proxy.
func (d *Dialer) connectByProxy(ctx context.Context, options Options) (net.Conn, time.Duration, error) {
	host, port, turn, err := d.destination(options.Address, options.Slot)
	if err != nil {
		return nil, 0, err
	}
	if pinned := d.names.fixed(host, port); pinned != nil {
		which, _ := roundRobin(turn, len(pinned))
		host = pinned[which].String()
	}
	socket, took, err := d.connect(ctx, &d.proxyNames, d.proxy.address, options.Slot)
	if err == nil && d.Forwarding(options) == nil {
		err = During(ctx, socket, func() error { return d.proxy.tunnel(socket, net.JoinHostPort(host, strconv.Itoa(int(port)))) })
	}
	if err != nil {
		if cause := protocol.Cause(err); cause != protocol.CauseOutOfFiles && cause != protocol.CauseOutOfPorts {
			told, refused := errors.AsType[*protocol.TranscribedError](err)
			if err = errors.New("proxy: " + strings.TrimSuffix(cause, " by the target")); refused {
				err = &protocol.TranscribedError{Err: err, Transcribe: told.Transcribe}
			}
		}
		return nil, 0, err
	}
	return socket, took, nil
}

func (p *Proxy) tunnel(socket net.Conn, address string) error {
	if _, err := fmt.Fprintf(socket, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", address, p.header()); err != nil {
		return err
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address, Host: address}}
	reply, err := http.ReadResponse(bufio.NewReaderSize(io.LimitReader(byteReader{socket}, maxProxyReply), 64), request) //nolint:bodyclose // What follows is the tunnel.
	_, broken := errors.AsType[net.Error](err)
	switch {
	case broken || errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case err != nil:
		return errors.New("its reply is not HTTP")
	case reply.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("HTTP 407: give its login with --proxy-user")
	case reply.StatusCode/100 != 2:
		if reply.ContentLength < 0 { // the body might never end
			reply.Body = http.NoBody
		}
		return httphead.Refused(fmt.Errorf("HTTP %d to the request for a tunnel", reply.StatusCode), reply)
	}
	return nil
}

// A byteReader prevents read-ahead, so that tunnel data behind the proxy's reply stays in the socket.
type byteReader struct{ io.Reader }

func (r byteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

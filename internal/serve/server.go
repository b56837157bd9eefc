// Package serve holds the built-in targets of knee serve and knee demo.
package serve

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/knee/knee/engine/protocol"
)

// A portKind names one of the ports that the server listens on, or for HTTP a range of them.
type portKind int

const (
	webPort portKind = iota
	grpcPort
	redisPort
	daprHTTPPort
	daprGRPCPort
	appHTTPPort
	appGRPCPort
	portKinds
)

// A Server runs all the built-in targets.
type Server struct {
	URLs

	config Config
	tls    *tls.Config
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	listeners [portKinds][]net.Listener
	stops     []func()
	sites     [portKinds]*countedTarget // of the ports that have one target
	counts    map[string]*atomic.Int64
	gauges    gauges
}

// A countedTarget is the server together with one target's request counter.
type countedTarget struct {
	*Server
	count *atomic.Int64 // of the requests or messages that it has taken
}

// Start listens and serves until Close.
func Start(config Config) (*Server, error) {
	s := &Server{URLs: URLs{}, config: config, counts: map[string]*atomic.Int64{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends all connections.
func (s *Server) Close() {
	s.cancel()
	for _, stop := range s.stops {
		stop()
	}
}

// Count returns the requests, or messages, that a target has taken.
func (s *Server) Count(target string) int64 { return s.counts[target].Load() }

func (s *Server) start() (err error) {
	if s.tls, err = s.config.tlsConfig(); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	web := s.mount()
	sidecar, err := s.newSidecar()
	if err != nil {
		return err
	}
	s.serveHTTP(webPort, web, s.tls)
	s.serveHTTP(appHTTPPort, newDaprApp(s.sites[appHTTPPort]), nil)
	s.serveHTTP(daprHTTPPort, sidecar, nil)
	s.serveGRPC(daprGRPCPort, grpc.NewServer(grpc.UnknownServiceHandler(sidecar.handleGRPC)))

	var secure []grpc.ServerOption
	if s.tls != nil {
		secure = append(secure, grpc.Creds(credentials.NewTLS(s.tls)))
	}
	s.serveGRPC(grpcPort, NewGRPC(s.sites[grpcPort].count, secure...))
	s.serveGRPC(appGRPCPort, NewGRPC(s.sites[appGRPCPort].count, grpc.UnknownServiceHandler(daprCallback)))
	return s.sites[redisPort].serveRedis()
}

func (s *Server) listen() error {
	c := s.config
	for port := c.Port; port <= max(c.Port, c.LastPort); port++ {
		if err := s.open(webPort, c.Host, port); err != nil {
			return err
		}
	}
	ports := [portKinds]int{grpcPort: c.GRPCPort, redisPort: c.RedisPort, daprHTTPPort: c.DaprHTTPPort, daprGRPCPort: c.DaprGRPCPort}
	for kind := webPort + 1; kind < portKinds; kind++ {
		host := c.Host
		if ports[kind] == 0 {
			host = loopback
		}
		if err := s.open(kind, host, ports[kind]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) open(kind portKind, host string, port int) error {
	address := net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(s.ctx, "tcp", address)
	if err != nil {
		cause := protocol.Cause(err)
		if cause == protocol.CauseOutOfPorts { // which is what these errors mean when dialling
			cause = "it is in use, or not an address of this machine"
		}
		return fmt.Errorf("cannot listen on %s: %s (see --port and --host)", address, cause)
	}
	s.listeners[kind] = append(s.listeners[kind], listener)
	s.stops = append(s.stops, func() { _ = listener.Close() })
	return nil
}

// mount gives each target its URL and its count, and routes the HTTP ones.
func (s *Server) mount() http.Handler {
	mux := http.NewServeMux()
	for _, target := range Targets() {
		site := &countedTarget{s, new(atomic.Int64)}
		s.counts[target.Name], s.URLs[target.Name] = site.count, s.url(target)
		if target.handler == nil {
			s.sites[target.port] = site
			continue
		}
		handler := target.handler(site)
		mux.Handle(target.Path, handler)
		if target.Path != "/" {
			mux.Handle(target.Path+"/", handler)
		}
		for _, pattern := range target.also {
			mux.Handle(pattern, handler)
		}
	}
	return mux
}

func (s *Server) url(target Service) string {
	scheme := target.Scheme
	if s.tls != nil && (target.port == webPort || target.port == grpcPort) {
		scheme += "s"
	}
	address := s.address(target.port)
	if len(s.listeners[target.port]) > 1 && target.Name != "metrics" && target.Name != "counts" {
		address += "-" + strconv.Itoa(s.config.LastPort)
	}
	return scheme + "://" + address + target.Path
}

// address is how this machine reaches the first port of a kind.
func (s *Server) address(kind portKind) string {
	address := *s.listeners[kind][0].Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.ParseIP(loopback)
	}
	return address.String()
}

// silent drops the complaints of net/http about clients that hang up.
var silent = log.New(io.Discard, "", 0)

func (s *Server) serveHTTP(kind portKind, handler http.Handler, secure *tls.Config) {
	server := &http.Server{
		Handler: handler, ErrorLog: silent, Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 10_000},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	s.stops = append(s.stops, func() { _ = server.Close() })
	for _, listener := range s.listeners[kind] {
		if secure != nil {
			listener = tls.NewListener(listener, secure)
		}
		go func() { _ = server.Serve(listener) }()
	}
}

func (s *Server) serveGRPC(kind portKind, server *grpc.Server) {
	s.stops = append(s.stops, server.Stop)
	go func() { _ = server.Serve(s.listeners[kind][0]) }()
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client may have gone
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

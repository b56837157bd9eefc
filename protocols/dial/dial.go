// Package dial reaches a target for every protocol: its URL, names, addresses,
// source addresses and TLS.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/knee/knee/engine/driver/tlsio"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

// A Dialer opens connections to one target. It is safe on any goroutine.
type Dialer struct {
	url        *URL
	unixSocket string
	proxy      Proxy
	config     *tls.Config
	sources4   []netip.Addr
	sources6   []netip.Addr
	names      resolver
	proxyNames resolver // without the overrides for any host, which are meant for the target
}

// Dialer checks the settings and reads their files, without any traffic.
func (s *Settings) Dialer(u *URL, inputs option.Inputs) (*Dialer, error) {
	if s.UnixSocket != "" && len(s.sources)+len(s.overrides) > 0 {
		return nil, errors.New("--unix-socket uses no IP address: leave out --source and --resolve")
	}
	if err := s.Proxy.check(s.UnixSocket); err != nil {
		return nil, err
	}
	config, err := s.tlsConfig(inputs)
	if err != nil {
		return nil, err
	}
	d := &Dialer{url: u, unixSocket: s.UnixSocket, proxy: s.Proxy, config: config}
	d.names.overrides, d.names.lookUp = s.overrides, net.DefaultResolver.LookupNetIP
	d.proxyNames.overrides = slices.DeleteFunc(slices.Clone(s.overrides), func(o hostOverride) bool { return o.host == "*" })
	d.proxyNames.lookUp = d.names.lookUp
	for _, source := range s.sources {
		if source.Is4() {
			d.sources4 = append(d.sources4, source)
		} else {
			d.sources6 = append(d.sources6, source)
		}
	}
	return d, nil
}

// Options say which connection to open. The zero value reaches the target.
type Options struct {
	// Slot is the protocol.ConnSlot's Index. Slots are spread evenly over hosts, ports,
	// addresses and sources, and a slot always gets the same ones.
	Slot int
	// Address is a host:port to reach instead of the target's, such as a cluster node.
	Address string
	// ServerName is the name to ask for and verify, instead of --sni or the host.
	ServerName string
	// ALPN lists the protocols to offer in TLS.
	ALPN []string
	// TLS and Plain override what the target's scheme asks for.
	TLS, Plain bool
	// Forwardable marks HTTP/1.1, which without TLS needs no tunnel through a proxy. See [Dialer.Forwarding].
	Forwardable bool
}

func (d *Dialer) secure(options Options) bool { return !options.Plain && (d.url.TLS || options.TLS) }

func (d *Dialer) open(ctx context.Context, options Options) (net.Conn, time.Duration, error) {
	if d.proxy.Given() {
		return d.connectByProxy(ctx, options)
	}
	return d.connect(ctx, &d.names, options.Address, options.Slot)
}

// Dial returns a link with its Socket and times set. The socket is a *net.TCPConn,
// a *net.UnixConn or a *tlsio.Conn, and has no deadline.
func (d *Dialer) Dial(ctx context.Context, options Options) (protocol.Link, error) {
	socket, took, err := d.open(ctx, options)
	if err != nil || !d.secure(options) {
		return protocol.Link{Socket: socket, Connect: took}, err
	}
	config := d.TLSConfig(options.Address)
	config.ServerName, config.NextProtos = cmp.Or(options.ServerName, config.ServerName), options.ALPN
	verifyLikeCurl(config)
	start := time.Now()
	secured, err := tlsio.Client(ctx, socket, config)
	if err != nil {
		return protocol.Link{}, explainHandshake(err, d.config.InsecureSkipVerify)
	}
	return protocol.Link{Socket: secured, Connect: took, TLS: time.Since(start)}, nil
}

// TLSConfig returns a new configuration for a host:port, or for the target if
// address is empty.
func (d *Dialer) TLSConfig(address string) *tls.Config {
	host, _, _ := net.SplitHostPort(address)
	config := d.config.Clone()
	config.ServerName = cmp.Or(config.ServerName, host, d.url.Hostname())
	return config
}

// Local reports whether the target is on this machine.
func (d *Dialer) Local() bool {
	proxy, _ := parseServer(d.proxy.address)
	return d.unixSocket != "" || slices.ContainsFunc(d.url.Servers, d.names.local) && (!d.proxy.Given() || d.proxyNames.local(proxy))
}

func (r *resolver) local(server Server) bool {
	addresses := r.fixed(server.Host, server.First)
	return addresses == nil && server.Host == "localhost" || slices.ContainsFunc(addresses, isOwn)
}

// isOwn reports whether an address is one of this machine's.
func isOwn(address netip.Addr) bool {
	if address.IsLoopback() {
		return true
	}
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr() == address
	})
}

// Addresses is the value for protocol.Description. A name counts as one address.
func (d *Dialer) Addresses() int {
	destinations := 0
	for _, server := range d.url.Servers {
		destinations += server.ports() * max(1, len(d.names.fixed(server.Host, server.First)))
	}
	if d.proxy.Given() {
		destinations = 1
	}
	return destinations * max(1, len(d.sources4), len(d.sources6))
}

// Negotiated returns the protocol that ALPN chose for a socket from Dial, if any.
func Negotiated(socket net.Conn) string {
	if secured, ok := socket.(*tlsio.Conn); ok {
		return secured.ConnectionState().NegotiatedProtocol
	}
	return ""
}

// During runs blocking work on a socket, such as a login, and breaks it off when
// ctx ends. If the work fails, the socket is closed.
func During(ctx context.Context, socket net.Conn, work func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	err := work()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
	}
	return err
}

// connect also returns how long the attempt that succeeded took.
func (d *Dialer) connect(ctx context.Context, names *resolver, address string, slot int) (net.Conn, time.Duration, error) {
	if d.unixSocket != "" {
		start := time.Now()
		socket, err := new(net.Dialer).DialContext(ctx, "unix", d.unixSocket)
		return socket, time.Since(start), err
	}
	host, port, turn, err := d.destination(address, slot)
	if err != nil {
		return nil, 0, err
	}
	found, err := names.resolve(ctx, host, port)
	if err != nil {
		return nil, 0, err
	}
	addresses := found.usable(d.reaches)
	if len(addresses) == 0 {
		return nil, 0, fmt.Errorf("no --source address is of the same IP version as %s", host)
	}
	// Fall back to the name's other addresses: often only one IP version listens.
	var firstErr error
	first, turn := roundRobin(turn, len(addresses))
	for i := range addresses {
		to := addresses[(first+i)%len(addresses)]
		start := time.Now()
		socket, err := d.socketDialer(ctx, to, turn, len(addresses)-i).
			DialContext(ctx, "tcp", netip.AddrPortFrom(to, port).String())
		if err == nil {
			return socket, time.Since(start), nil
		}
		found.avoid(to)
		// Prefer the IPv4 error: the IPv6 one often says only that this machine has no IPv6.
		if firstErr == nil || to.Is4() {
			firstErr = err
		}
	}
	return nil, 0, firstErr
}

// destination picks a slot's host and port. turn is the number of lower slots with the same pair.
func (d *Dialer) destination(address string, slot int) (host string, port uint16, turn int, err error) {
	if address != "" {
		server, err := parseServer(address)
		return server.Host, server.First, slot, err
	}
	// Hosts take turns before ports do, so that a few connections reach them all.
	which, turn := roundRobin(slot, len(d.url.Servers))
	server := d.url.Servers[which]
	offset, turn := roundRobin(turn, server.ports())
	return server.Host, server.First + uint16(offset), turn, nil
}

// roundRobin picks each of n choices once in every n turns. Each round starts at a hashed offset: a
// fleet's agent has only every kth turn, and would otherwise hit the same few choices.
func roundRobin(turn, n int) (choice, round int) {
	const odd = 0x9e3779b97f4a7c15
	round = turn / n
	scrambled := uint64(round) * odd
	start, _ := bits.Mul64((scrambled^scrambled>>32)*odd, uint64(n))
	return (turn%n + int(start)) % n, round
}

func (d *Dialer) sources(to netip.Addr) []netip.Addr {
	if to.Is4() {
		return d.sources4
	}
	return d.sources6
}

// source returns the zero address if the kernel is to choose.
func (d *Dialer) source(to netip.Addr, turn int) netip.Addr {
	sources := d.sources(to)
	if len(sources) == 0 {
		return netip.Addr{}
	}
	which, _ := roundRobin(turn, len(sources))
	return sources[which]
}

func (d *Dialer) reaches(to netip.Addr) bool {
	return len(d.sources4)+len(d.sources6) == 0 || len(d.sources(to)) > 0
}

// socketDialer splits ctx's remaining time among the remaining attempts.
func (d *Dialer) socketDialer(ctx context.Context, to netip.Addr, turn, attempts int) *net.Dialer {
	dialer := &net.Dialer{KeepAlive: -1} // TCP keep-alive costs four system calls a connection
	if deadline, ok := ctx.Deadline(); ok && attempts > 1 {
		dialer.Timeout = max(time.Until(deadline)/time.Duration(attempts), 2*time.Second)
	}
	if source := d.source(to, turn); source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(source, 0))
	}
	dialer.Control = choosePorts(dialer.LocalAddr != nil)
	return dialer
}

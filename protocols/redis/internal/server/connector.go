package server

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/redis/internal/resp"
)

// A Login is the AUTH, HELLO and SELECT settings of a new connection.
type Login struct {
	Username, Password string
	Database           int
	RESP3              bool
	// Renewed, if not nil, holds the latest password from --password-file.
	Renewed *atomic.Pointer[string]
}

// Current returns the login with its latest password.
func (l Login) Current() Login {
	if l.Renewed != nil {
		if password := l.Renewed.Load(); password != nil {
			l.Password = *password
		}
	}
	return l
}

// AppendAuth appends the command that logs in.
func (l Login) AppendAuth(buf []byte) []byte { return resp.AppendCommand(buf, l.auth()...) }

func (l Login) auth() []string {
	if l.Username == "" {
		return []string{"AUTH", l.Password}
	}
	return []string{"AUTH", l.Username, l.Password}
}

func (l Login) commands() (commands [][]string) {
	if l.Username != "" || l.Password != "" {
		commands = append(commands, l.auth())
	}
	if l.RESP3 {
		commands = append(commands, []string{"HELLO", "3"})
	}
	if l.Database != 0 {
		commands = append(commands, []string{"SELECT", strconv.Itoa(l.Database)})
	}
	return commands
}

// A Connector opens connections to the servers of one target.
type Connector struct {
	Dialer *dial.Dialer
	Login  Login
}

// A Node is one server. It is safe for concurrent use.
type Node struct {
	// Address is host:port, or empty for wherever the target's URL leads.
	Address string
	// Hostname is the name that it announces beside the address, if any.
	Hostname string

	connector Connector
	// names are the candidates for the TLS server name, likeliest first.
	names    []string
	goodName atomic.Int32
}

// Node returns the server at an address.
//
// Some clusters announce bare IP addresses and have one certificate, for the seed's name;
// others have a certificate for each node. Both are accepted.
func (c Connector) Node(address, hostname string) *Node {
	host, _, _ := net.SplitHostPort(address)
	entry := c.Dialer.TLSConfig("").ServerName
	names := []string{hostname, c.Dialer.TLSConfig(address).ServerName, entry, host}
	if _, err := netip.ParseAddr(host); err == nil {
		names[1] = entry
	}
	names = slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
	return &Node{Address: address, Hostname: hostname, connector: c, names: names}
}

// Dial opens a connection and logs in.
func (n *Node) Dial(ctx context.Context, index int) (protocol.Link, error) {
	link, err := n.connect(ctx, index)
	commands := n.connector.Login.Current().commands()
	if err != nil || len(commands) == 0 {
		return link, err
	}
	var requests []byte
	for _, command := range commands {
		requests = resp.AppendCommand(requests, command...)
	}
	conn := Conn{Socket: link.Socket}
	if err := conn.Exchange(ctx, requests, len(commands), Refused); err != nil {
		return protocol.Link{}, err
	}
	link.Early = conn.unread
	return link, nil
}

func (n *Node) connect(ctx context.Context, index int) (protocol.Link, error) {
	call := dial.Options{Slot: index, Address: n.Address, ServerName: n.names[n.goodName.Load()]}
	link, err := n.connector.Dialer.Dial(ctx, call)
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		fits := func(name string) bool { return wrong.Certificate.VerifyHostname(name) == nil }
		if i := slices.IndexFunc(n.names, fits); i >= 0 {
			n.goodName.Store(int32(i))
			call.ServerName = n.names[i]
			return n.connector.Dialer.Dial(ctx, call)
		}
	}
	return link, err
}

// Probe checks that the server speaks RESP and accepts the login. Other refusals,
// such as LOADING, are not errors here: requests will report them.
func (n *Node) Probe(ctx context.Context) error {
	link, err := n.Dial(ctx, 0)
	if err != nil {
		return err
	}
	defer link.Socket.Close()
	conn := Conn{Socket: link.Socket}
	err = conn.Exchange(ctx, resp.AppendCommand(nil, "PING"), 1, Refused)
	if IsRefusal(err) && !IsRefusal(err, "NOAUTH", "DENIED") {
		return nil
	}
	return err
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// Package topology knows which server takes which key: a single one, the primary
// that a Sentinel names, or the primaries of a cluster.
package topology

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

const (
	// maxEndpoints is twice the largest cluster that Redis recommends.
	maxEndpoints = 2000
	// spareLifetime is how long a node without slots is kept after a redirect to it.
	spareLifetime = 10 * time.Second
)

// errBadRedirect is the error of a redirect that cannot be followed.
var errBadRedirect = errors.New("bad reply: a redirect names no usable slot and address")

// A Map follows the servers of a target. It is safe for concurrent use.
type Map struct {
	// Cluster is set if keys decide the server.
	Cluster bool

	owners    [slot.Count]atomic.Uint32
	connector server.Connector
	publish   func([]protocol.Endpoint)
	source    source // nil for a single server, which never changes
	stale     chan string

	// If the seeds are separate servers, standalone has them all, and stores those that are no replicas.
	standalone, stores []*server.Node

	mu        sync.Mutex
	endpoints []endpoint
	indexes   map[string]uint16 // by address
}

type endpoint struct {
	protocol.Endpoint
	node       *server.Node
	redirected time.Time
}

// A slotRange is a range of slots and the server that takes them.
type slotRange struct {
	first, last       int
	address, hostname string
}

// Owner returns the endpoint of a slot. Outside a cluster all slots have the same.
func (m *Map) Owner(slot int) uint16 { return uint16(m.owners[slot].Load()) }

// Node returns the server of an endpoint.
func (m *Map) Node(index int) *server.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.endpoints[index].node
}

// Primaries returns the servers that take load.
func (m *Map) Primaries() (nodes []*server.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.endpoints {
		if e.Role == protocol.Primary {
			nodes = append(nodes, e.node)
		}
	}
	return nodes
}

// MarkStale asks for the map to be read again soon, because a server has failed.
func (m *Map) MarkStale() { m.markStale("") }

// markStale takes the address of the node to ask first, or "".
func (m *Map) markStale(preferred string) {
	select {
	case m.stale <- preferred:
	default:
	}
}

// A Redirect is where a MOVED or an ASK sends a request.
type Redirect struct {
	Endpoint uint16
	Ask      bool // ASK: only this request goes there, preceded by ASKING
}

// Redirects reports whether an error reply is one for Follow.
func (m *Map) Redirects(message []byte) bool {
	return m.Cluster && (server.HasCode(message, "MOVED") || server.HasCode(message, "ASK"))
}

// Follow parses "MOVED slot address" or "ASK slot address" from an endpoint. Only MOVED changes the slot's owner.
func (m *Map) Follow(message []byte, from uint16) (Redirect, error) {
	code, rest, _ := bytes.Cut(message, []byte(" "))
	number, announced, _ := bytes.Cut(rest, []byte(" "))
	moved, err := strconv.ParseUint(string(number), 10, 14)
	if err != nil {
		return Redirect{}, errBadRedirect
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	index, known := m.indexes[string(announced)]
	if !known {
		address, ok := locate(string(announced), m.endpoints[from].Name)
		if !ok {
			return Redirect{}, errBadRedirect
		}
		if index, ok = m.endpointAt(address, ""); !ok {
			return Redirect{}, errBadRedirect
		}
	}
	e := &m.endpoints[index]
	e.redirected = time.Now()
	if e.Role == protocol.Gone {
		e.Role = protocol.RedirectOnly
		m.announce()
	}
	redirect := Redirect{Endpoint: index, Ask: string(code) == "ASK"}
	if !redirect.Ask {
		m.owners[moved].Store(uint32(index))
		m.markStale(e.Name)
	}
	return redirect, nil
}

// locate turns an address as a node announces it into one to dial. Redis writes
// IPv6 without brackets, and leaves the host out to mean the replying node's.
func locate(announced, speaker string) (address string, ok bool) {
	const maxAddress = 300
	colon := strings.LastIndexByte(announced, ':')
	if colon < 0 || len(announced) > maxAddress {
		return "", false
	}
	host, port := strings.Trim(announced[:colon], "[]"), announced[colon+1:]
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", false
	}
	if slices.Contains([]string{"", "?", "0.0.0.0", "::"}, host) {
		host, _, _ = net.SplitHostPort(speaker)
	}
	return net.JoinHostPort(host, port), true
}

// endpointAt finds or adds an endpoint, unless there are too many.
func (m *Map) endpointAt(address, hostname string) (index uint16, ok bool) {
	index, ok = m.indexes[address]
	if !ok && len(m.endpoints) < maxEndpoints {
		index, ok = uint16(len(m.endpoints)), true
		m.indexes[address] = index
		m.endpoints = append(m.endpoints, endpoint{
			Endpoint: protocol.Endpoint{Name: address, Role: protocol.Gone},
			node:     m.connector.Node(address, hostname),
		})
	} else if ok && hostname != "" && m.endpoints[index].node.Hostname != hostname {
		m.endpoints[index].node = m.connector.Node(address, hostname)
	}
	return index, ok
}

// apply installs a new slot map. A slot that has no server keeps its last one, so that its
// requests fail with that server's error.
func (m *Map) apply(ranges []slotRange) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range ranges {
		if index, ok := m.endpointAt(s.address, s.hostname); ok {
			for slot := s.first; slot <= s.last; slot++ {
				if m.Owner(slot) != index {
					m.owners[slot].Store(uint32(index))
				}
			}
		}
	}
	owns := make([]bool, len(m.endpoints))
	for slot := range m.owners {
		owns[m.Owner(slot)] = true
	}
	changed := false
	for i := range m.endpoints {
		e, role := &m.endpoints[i], protocol.Gone
		if owns[i] {
			role = protocol.Primary
		} else if e.Role != protocol.Gone && time.Since(e.redirected) < spareLifetime {
			role = protocol.RedirectOnly
		}
		changed, e.Role = changed || role != e.Role, role
	}
	if changed {
		m.announce()
	}
}

func (m *Map) announce() {
	list := make([]protocol.Endpoint, len(m.endpoints))
	for i, e := range m.endpoints {
		list[i] = e.Endpoint
	}
	m.publish(list)
}

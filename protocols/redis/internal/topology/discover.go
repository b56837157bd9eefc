package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const (
	refreshEvery = time.Second
	refreshPause = 100 * time.Millisecond // the least time between two refreshes
	// refreshTimeout is how long a refresh waits for one node before it asks the next.
	refreshTimeout = 2 * time.Second
)

// The values of --cluster.
const (
	Auto = "auto"
	On   = "on"
	Off  = "off"
)

// Config says how to discover the servers.
type Config struct {
	Connector server.Connector
	Seeds     []string // the addresses in the target's URL
	Cluster   string   // Auto, On or Off

	Sentinel      string // the name of the primary, if the seeds are Sentinels
	SentinelLogin server.Login

	Timeout time.Duration
	// Publish is given the endpoints whenever they change.
	Publish func([]protocol.Endpoint)
}

// A source fetches the slot map, from a cluster or a Sentinel. It is for one goroutine at a time.
type source interface {
	// read asks preferred first, if that is not empty.
	read(ctx context.Context, timeout time.Duration, preferred string) ([]slotRange, error)
	close()
}

// Discover finds the servers, checks the login, and refreshes the map until ctx ends.
func Discover(ctx context.Context, config Config) (*Map, error) {
	m := &Map{connector: config.Connector, publish: config.Publish, indexes: map[string]uint16{}, stale: make(chan string, 1)}
	find := m.findDirectly
	if config.Sentinel != "" {
		find = m.findBySentinel
	}
	err := find(ctx, config)
	if m.source == nil {
		return m, err
	}
	if err == nil {
		err = m.probePrimaries(ctx, config.Timeout)
	}
	if err != nil {
		m.source.close()
		return nil, err
	}
	go m.follow(ctx)
	return m, nil
}

func (m *Map) findBySentinel(ctx context.Context, config Config) error {
	m.source = newSentinels(config)
	ranges, err := m.source.read(ctx, config.Timeout, "")
	if err == nil {
		m.apply(ranges)
	}
	return err
}

func (m *Map) findDirectly(ctx context.Context, config Config) error {
	entry, err := enter(ctx, config)
	if err != nil {
		return err
	}
	if config.Cluster != Off {
		nodes := &clusterNodes{config: config, admin: server.Admin{Node: entry}}
		ranges, err := nodes.ask(ctx, config.Timeout)
		if err == nil {
			m.Cluster, m.source = true, nodes
			m.apply(ranges)
			return nil
		}
		defer nodes.close()
		switch {
		case errors.Is(err, errBadSlots):
			return err
		case server.IsRefusal(err, "NOPERM") && (config.Cluster == On || nodes.inClusterMode(ctx, config.Timeout)):
			return fmt.Errorf("the cluster denies CLUSTER SLOTS, so grant this user +cluster|slots on every node: %w", err)
		case config.Cluster == On:
			return fmt.Errorf("--cluster on, but CLUSTER SLOTS failed: %s", server.Explain(err))
		case server.IsRefusal(err):
			if names := monitored(ctx, &nodes.admin, config.Timeout); len(names) > 0 {
				return fmt.Errorf("the target is a Sentinel: name the primary to test, as in --sentinel %s", names[0])
			}
		}
	}
	m.endpoints = []endpoint{{Endpoint: protocol.Endpoint{Role: protocol.Primary}, node: config.Connector.Node("", "")}}
	if len(config.Seeds) > 1 {
		m.findStandalone(ctx, config)
	}
	return nil
}

// enter returns the first seed that accepts the login.
func enter(ctx context.Context, config Config) (*server.Node, error) {
	var first error
	for _, seed := range config.Seeds {
		node := config.Connector.Node(seed, "")
		err := probe(ctx, node, config.Timeout)
		if err == nil {
			return node, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func probe(ctx context.Context, node *server.Node, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return node.Probe(ctx)
}

// probePrimaries fails only if none can be used: one that is down is an outage to
// be measured.
func (m *Map) probePrimaries(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	primaries := m.Primaries()
	results := make(chan error, len(primaries))
	for _, node := range primaries {
		go func() {
			err := node.Probe(ctx)
			if err != nil {
				err = fmt.Errorf("the target announces its primary as %s: %s", node.Address, server.Explain(err))
			}
			results <- err
		}()
	}
	var err error
	for range primaries {
		if err = <-results; err == nil {
			return nil
		}
	}
	if m.Cluster {
		return fmt.Errorf("%w (--cluster off stays with the address in the URL)", err)
	}
	return err
}

// follow refreshes the map every second, since a frozen primary causes no error when it fails
// over, and sooner after MarkStale.
func (m *Map) follow(ctx context.Context) {
	defer m.source.close()
	for {
		var preferred string
		select {
		case <-ctx.Done():
			return
		case preferred = <-m.stale:
		case <-time.After(refreshEvery):
		}
		if ranges, err := m.source.read(ctx, refreshTimeout, preferred); err == nil {
			m.apply(ranges)
		}
		select {
		case <-ctx.Done():
		case <-time.After(refreshPause):
		}
	}
}

// askInTurn tries ask on the node that admin has, and then on the others until one
// answers. admin stays with that one. The error is that of the first.
func askInTurn(ctx context.Context, admin *server.Admin, others []*server.Node, ask func() ([]slotRange, error)) ([]slotRange, error) {
	ranges, first := ask()
	if first == nil {
		return ranges, nil
	}
	// The failed node is asked last, so that a hung one costs only one time-out.
	failed := slices.IndexFunc(others, func(n *server.Node) bool { return n.Address == admin.Node.Address })
	for _, node := range slices.Concat(others[failed+1:], others[:max(failed, 0)]) {
		if ctx.Err() != nil {
			break
		}
		admin.Close()
		admin.Node = node
		if ranges, err := ask(); err == nil {
			return ranges, nil
		}
	}
	return nil, first
}

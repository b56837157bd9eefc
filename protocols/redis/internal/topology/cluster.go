package topology

import (
	"context"
	"errors"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

var errBadSlots = errors.New("the target is a cluster, but CLUSTER SLOTS names no usable slots: assign them, or use --cluster off")

// clusterNodes reads the map from any node of a cluster.
type clusterNodes struct {
	config Config
	admin  server.Admin
	slots  []goredis.ClusterSlot // the last answer, with addresses to dial
}

func (c *clusterNodes) close() { c.admin.Close() }

func (c *clusterNodes) read(ctx context.Context, timeout time.Duration, preferred string) ([]slotRange, error) {
	nodes := c.known()
	if preferred != "" && preferred != c.admin.Node.Address {
		c.admin.Close()
		c.admin.Node = c.config.Connector.Node(preferred, "")
		if i := slices.IndexFunc(nodes, func(n *server.Node) bool { return n.Address == preferred }); i >= 0 {
			c.admin.Node = nodes[i]
		}
	}
	return askInTurn(ctx, &c.admin, nodes, func() ([]slotRange, error) { return c.ask(ctx, timeout) })
}

// known returns the primaries and replicas last heard of, and the seeds.
func (c *clusterNodes) known() (nodes []*server.Node) {
	seen := map[string]bool{}
	add := func(address, hostname string) {
		if address != "" && !seen[address] && len(nodes) < maxEndpoints {
			seen[address] = true
			nodes = append(nodes, c.config.Connector.Node(address, hostname))
		}
	}
	for _, s := range c.slots {
		for _, node := range s.Nodes {
			add(node.Addr, node.NetworkingMetadata["hostname"])
		}
	}
	for _, seed := range c.config.Seeds {
		add(seed, "")
	}
	return nodes
}

// inClusterMode asks with HELLO, which no ACL can deny.
func (c *clusterNodes) inClusterMode(ctx context.Context, timeout time.Duration) bool {
	var hello *goredis.MapStringInterfaceCmd
	err := c.admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) error {
		hello = goredis.NewMapStringInterfaceCmd(ctx, "HELLO", client.Options().Protocol)
		return client.Process(ctx, hello)
	})
	return err == nil && hello.Val()["mode"] == "cluster"
}

func (c *clusterNodes) ask(ctx context.Context, timeout time.Duration) (ranges []slotRange, err error) {
	var slots []goredis.ClusterSlot
	err = c.admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) (err error) {
		slots, err = client.ClusterSlots(ctx).Result() //nolint:staticcheck // CLUSTER SHARDS needs Redis 7, and proxies may lack it
		return err
	})
	if err != nil {
		return nil, err
	}
	covered := 0
	for _, s := range slots {
		covered += s.End - s.Start + 1
		if s.Start < 0 || s.End < s.Start || s.End >= slot.Count || covered > slot.Count || len(s.Nodes) == 0 {
			return nil, errBadSlots
		}
		for i := range s.Nodes {
			s.Nodes[i].Addr, _ = locate(s.Nodes[i].Addr, c.admin.Node.Address)
		}
		if primary := s.Nodes[0]; primary.Addr != "" {
			ranges = append(ranges, slotRange{s.Start, s.End, primary.Addr, primary.NetworkingMetadata["hostname"]})
		}
	}
	if len(ranges) == 0 {
		return nil, errBadSlots
	}
	slices.SortFunc(ranges, func(a, b slotRange) int { return a.first - b.first })
	c.slots = slots
	return ranges, nil
}

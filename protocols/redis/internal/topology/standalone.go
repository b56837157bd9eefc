package topology

import (
	"context"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/protocols/redis/internal/server"
)

// Servers returns every server that takes load, each once.
func (m *Map) Servers() []*server.Node {
	if m.standalone != nil {
		return m.standalone
	}
	return m.Primaries()
}

// Stores returns the servers that each need all the keys. It is nil if the target is one store, as a cluster is.
func (m *Map) Stores() []*server.Node { return m.stores }

// findStandalone tells apart, by run_id, the servers behind the seeds. Seeds that give none are taken
// for proxies before one store.
func (m *Map) findStandalone(ctx context.Context, config Config) {
	nodes, infos := make([]*server.Node, len(config.Seeds)), make([]string, len(config.Seeds))
	var group sync.WaitGroup
	for i, seed := range config.Seeds {
		group.Go(func() {
			admin := server.Admin{Node: config.Connector.Node(seed, "")}
			defer admin.Close()
			err := admin.Ask(ctx, config.Timeout, func(ctx context.Context, client *goredis.Client) (err error) {
				infos[i], err = client.Info(ctx).Result()
				return err
			})
			if err == nil || server.IsRefusal(err) {
				nodes[i] = admin.Node
			}
		})
	}
	group.Wait()
	seen := map[string]bool{}
	for i, node := range nodes {
		_, id, _ := strings.Cut(infos[i], "\nrun_id:")
		if id, _, _ = strings.Cut(id, "\n"); node == nil || seen[id] {
			continue
		}
		seen[id], m.standalone = true, append(m.standalone, node)
		if !strings.Contains(infos[i], "\nrole:slave") {
			m.stores = append(m.stores, node)
		}
	}
	if len(m.standalone) < 2 {
		m.standalone, m.stores = nil, nil
	}
}

package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

// sentinels reads the address of the primary from any of the seeds.
type sentinels struct {
	config Config
	nodes  []*server.Node
	admin  server.Admin
}

func newSentinels(config Config) *sentinels {
	s := &sentinels{config: config}
	s.logInAs(config.SentinelLogin)
	return s
}

func (s *sentinels) logInAs(login server.Login) {
	s.admin.Close()
	s.config.SentinelLogin, s.nodes = login, nil
	for _, seed := range s.config.Seeds {
		s.nodes = append(s.nodes, server.Connector{Dialer: s.config.Connector.Dialer, Login: login}.Node(seed, ""))
	}
	s.admin.Node = s.nodes[0]
}

func (s *sentinels) close() { s.admin.Close() }

func (s *sentinels) read(ctx context.Context, timeout time.Duration, _ string) ([]slotRange, error) {
	var locked bool
	ask := func() ([]slotRange, error) {
		ranges, err := s.ask(ctx, timeout)
		locked = locked || server.IsRefusal(err, "NOAUTH", "WRONGPASS") // the latter with --sentinel-username
		return ranges, err
	}
	ranges, err := askInTurn(ctx, &s.admin, s.nodes, ask)
	// A Sentinel that wants a password usually has the data servers', so try that.
	if data := s.config.Connector.Login; err != nil && locked && s.config.SentinelLogin.Password == "" && data.Password != "" {
		s.logInAs(server.Login{Username: cmp.Or(s.config.SentinelLogin.Username, data.Username), Password: data.Password, Renewed: data.Renewed})
		ranges, err = askInTurn(ctx, &s.admin, s.nodes, ask)
	}
	switch {
	case server.IsRefusal(err, "NOAUTH", "WRONGPASS"):
		message, _, _ := strings.Cut(err.Error(), " (see")
		return nil, fmt.Errorf("asking the Sentinel: %s (see --sentinel-password)", message)
	case err != nil:
		return nil, fmt.Errorf("asking the Sentinel: %s", server.Explain(err))
	}
	return ranges, nil
}

func (s *sentinels) ask(ctx context.Context, timeout time.Duration) ([]slotRange, error) {
	var hostAndPort []string
	err := s.admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) (err error) {
		hostAndPort, err = client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.config.Sentinel).StringSlice()
		if errors.Is(err, goredis.Nil) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	address, ok := locate(strings.Join(hostAndPort, ":"), s.admin.Node.Address)
	if !ok {
		return nil, fmt.Errorf("it knows no primary named %q, only %q", s.config.Sentinel, monitored(ctx, &s.admin, timeout))
	}
	return []slotRange{{first: 0, last: slot.Count - 1, address: address}}, nil
}

// monitored returns the names of a Sentinel's primaries. Any other server has none.
func monitored(ctx context.Context, admin *server.Admin, timeout time.Duration) (names []string) {
	_ = admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) error {
		info, err := client.Info(ctx, "sentinel").Result()
		for line := range strings.Lines(info) {
			if _, fields, ok := strings.Cut(line, ":name="); ok && strings.HasPrefix(line, "master") {
				name, _, _ := strings.Cut(fields, ",")
				names = append(names, name)
			}
		}
		return err
	})
	return names
}

// Package redis puts load on Redis: a single server, the primary that Sentinel
// names, or a cluster.
package redis

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/redis/internal/topology"
	"github.com/knee/knee/protocols/redis/internal/traffic"
	"github.com/knee/knee/protocols/template"
)

// Protocol is Redis, in RESP2 or RESP3.
var Protocol = protocol.Protocol{
	Name: name,
	Schemes: []protocol.Scheme{
		{Name: "redis", Port: 6379, Pathless: true, UsualPorts: []uint16{6379}},
		{Name: "rediss", Port: 6379, TLS: true, Pathless: true, UsualHosts: []string{".redis.azure.net", ".redis.cache.windows.net"}},
		{Name: unixScheme, Port: 6379, Pathless: true},
	},
	New: func() protocol.Settings { return new(settings) },
}

const (
	name          = "redis"
	goRedisClient = "go-redis"
)

type settings struct {
	traffic      traffic.Settings
	messaging    messagingSettings
	placeholders template.Settings
	dial         dial.Settings

	username, password string
	passwordFile       option.File
	passwordEnv        string

	resp, cluster, client string
	reconnectEvery        int

	sentinel                           string
	sentinelUsername, sentinelPassword string
}

func (s *settings) Options() []option.Option {
	return slices.Concat(s.traffic.Options(), s.messaging.options(), s.placeholders.Options(), []option.Option{
		{Name: "username", Arg: "NAME", Help: "ACL user to log in as", Set: option.Text(&s.username)},
		{Name: "password", Arg: "TEXT", Help: "password or access key; $" + passwordVariable + " keeps it out of ps", Secret: true, Basic: true, Set: option.Text(&s.password)},
		{Name: "password-file", Arg: "FILE", Help: "read the password from a file, and again whenever that changes", Set: option.Text(&s.passwordFile)},
		{Name: "password-env", Arg: "NAME", Help: "read the password from this environment variable", Set: option.Text(&s.passwordEnv)},
		{Name: "resp", Arg: "VERSION", Help: "version of the Redis protocol", Default: "2", Choices: []string{"2", "3"}, Set: option.Text(&s.resp)},
		{Name: "cluster", Arg: "MODE", Help: "whether to route keys to the primaries of a cluster", Default: topology.Auto, Choices: []string{topology.Auto, topology.On, topology.Off}, Set: option.Text(&s.cluster)},
		{Name: "sentinel", Arg: "NAME", Help: "take the URL's hosts for Sentinels, and test the primary of this name", Set: option.Text(&s.sentinel)},
		{Name: "sentinel-username", Arg: "NAME", Help: "ACL user of the Sentinels", Set: option.Text(&s.sentinelUsername)},
		{Name: "sentinel-password", Arg: "TEXT", Help: "password of the Sentinels, if not that of the data; or set $" + sentinelVariable, Secret: true, Set: option.Text(&s.sentinelPassword)},
		{Name: "reconnect-every", Arg: "N", Help: "replace a connection after this many requests", Set: option.Count(&s.reconnectEvery, 0, 1e9)},
		{Name: "client", Arg: "NAME", Help: "what sends the load: knee's own codec, or the library that a Go application would use", Default: "knee", Choices: []string{"knee", goRedisClient}, Set: option.Text(&s.client)},
	}, s.dial.Options())
}

func (s *settings) Workload(t protocol.Target) (protocol.Workload, error) {
	if s.sentinel != "" && s.cluster == topology.On {
		return nil, errors.New("a cluster has no Sentinels: leave out --sentinel or --cluster on")
	}
	named, err := s.entries(t.Requests)
	if err != nil {
		return nil, err
	}
	target, err := s.target(t)
	if err != nil {
		return nil, err
	}
	placeholders, err := s.placeholders.Load(t.Inputs)
	if err != nil {
		return nil, err
	}
	if len(s.messaging.plan.Mix) > 0 {
		return s.messagingWorkload(target, t, placeholders)
	}
	if m := &s.messaging; m.sharded || m.plan.Groups+m.plan.GroupSize > 0 {
		return nil, errors.New("--sharded, --groups and --group-size need a --scenario, such as --scenario group")
	}
	plan, err := traffic.NewPlan(&s.traffic, named, placeholders)
	if err != nil {
		return nil, err
	}
	w := &workload{settings: s, target: target, plan: plan}
	if plan.Prefills() {
		route := s.dial
		route.UnixSocket = target.socket
		// These do not change which server has the keys.
		route.Proxy, route.Insecure, route.CACert, route.Cert, route.Key = dial.Proxy{}, false, "", "", ""
		w.leftover = plan.PrefillState(fmt.Sprint(target.Seeds, s.sentinel, route), target.Connector.Login.Database)
		if err := plan.CheckFill(w.leftover); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// entries returns the entries of a mix, which share all but their traffic with the target.
func (s *settings) entries(requests []protocol.NamedRequest) (named []traffic.Named, err error) {
	for _, request := range requests {
		own := request.Settings.(*settings)
		if len(own.messaging.plan.Mix) > len(s.messaging.plan.Mix) {
			return nil, errors.New("an entry of a mix is a command: move scenario to the target, and leave out the mix")
		}
		rest := *own
		if rest.traffic = s.traffic; !reflect.DeepEqual(&rest, s) || !own.traffic.SamePrefill(&s.traffic) {
			return nil, fmt.Errorf("%s: an entry of a mix can set only its command, keys and values: move the rest to the target", request.Name)
		}
		named = append(named, traffic.Named{Name: request.Name, Weight: request.Weight, Settings: &own.traffic})
	}
	return named, nil
}

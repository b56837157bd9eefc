package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/redis/internal/info"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/slot"
	"github.com/knee/knee/protocols/redis/internal/topology"
	"github.com/knee/knee/protocols/template"
)

// consumerGroup is the name of the group that reads each stream.
const consumerGroup = "knee"

// messagingSettings choose pub/sub or streams in place of commands.
type messagingSettings struct {
	plan         fanout.Scenarios
	sharded      bool
	streamLength int
}

func (s *messagingSettings) options() []option.Option {
	scenario := s.plan.ScenarioOption("publish and subscribe instead of sending commands", fanout.Broadcast, fanout.Group, fanout.User, fanout.Stream, fanout.Listen)
	options := slices.Concat([]option.Option{scenario}, s.plan.GroupOptions(), []option.Option{
		{Name: "sharded", Help: "use sharded pub/sub: SPUBLISH and SSUBSCRIBE", Set: option.Switch(&s.sharded)},
		{Name: "stream-length", Arg: "N", Default: "100k", Help: "entries to which each stream is trimmed", Set: option.Count(&s.streamLength, 1, 1e12)},
	})
	for i := range options {
		options[i].Writes = true
	}
	return options
}

// messaging is the workload of pub/sub and streams. Each connection is a subscriber or a
// consumer. Since those cannot publish, each shard has a publisher beside them for each server.
type messaging struct {
	*messagingSettings
	target *target
	prefix string
	filler atomic.Pointer[[]byte] // the rest of a payload, after its tag

	// Set by Prepare.
	ctx      context.Context
	timeout  time.Duration
	servers  *topology.Map
	trackers *fanout.TrackerSet // nil for listeners
}

func (s *settings) messagingWorkload(target *target, t protocol.Target, placeholders *template.Set) (protocol.Workload, error) {
	m := &messaging{messagingSettings: &s.messaging, target: target}
	prefix, size, err := s.traffic.Message()
	m.prefix, m.plan.ByName = prefix, true
	m.resize(size)
	switch {
	case len(t.Requests) > 0:
		return nil, errors.New("--scenario takes no mix of commands: weigh scenarios instead, as in scenario: group=9,broadcast=1")
	case s.client == goRedisClient || s.reconnectEvery > 0 || placeholders.Check() != nil: // a login may use the data
		return nil, errors.New("--client, --reconnect-every and --data are for commands: leave them out of a --scenario")
	case m.sharded && m.plan.Has(fanout.Stream):
		return nil, errors.New("--sharded is for pub/sub: to spread streams over a cluster, give --groups")
	case m.sharded && len(m.plan.Mix) > 1:
		return nil, errors.New("a sharded subscriber stays with one primary, so it cannot serve a mix: give one --scenario")
	}
	return m, cmp.Or(err, m.plan.Check())
}

func (m *messaging) size() int { return fanout.TagSize + len(*m.filler.Load()) }

func (m *messaging) resize(size int) { m.filler.Store(new(fanout.Filler(size - fanout.TagSize))) }

func (m *messaging) Describe() protocol.Description {
	summary := "pub/sub " + m.plan.String()
	if m.plan.Has(fanout.Stream) {
		summary = m.plan.String()
	} else if m.sharded {
		summary = "sharded " + summary
	}
	if !m.plan.Silent() {
		summary += ", " + units.Bytes(m.size())
	}
	dialer := m.target.Connector.Dialer
	var live []protocol.LiveOption
	if !m.plan.Silent() {
		live = append(live, protocol.LiveSize)
	}
	about := protocol.Description{
		Live: live, Change: protocol.Resizing(fanout.TagSize, max(m.size(), protocol.SharedBytes), m.resize),
		Protocol: name, URL: m.target.url, Summary: summary, Secrets: m.target.secrets,
		Operations: m.plan.Operations(), Counters: fanout.Counters(),
		Sessions: true, FanOut: m.plan.FansOut(), ListenOnly: m.plan.Silent(),
		Addresses: dialer.Addresses(), Local: dialer.Local(),
	}
	if m.plan.Has(fanout.Stream) {
		about.Counters, about.Invalid = append(about.Counters, protocol.Counter{Name: "foreign_entries", Unit: stats.Count}), sharedStream
	}
	return about
}

func (m *messaging) Prepare(ctx context.Context, run protocol.Run) (err error) {
	m.ctx, m.timeout = ctx, run.Timeout()
	// The engine sees one endpoint, since each slot connects to only one server.
	if m.servers, err = m.target.discover(ctx, run, func([]protocol.Endpoint) {}); err != nil {
		return err
	}
	if m.plan.FansOut() {
		if n := len(m.servers.Servers()); n > 1 && !m.servers.Cluster {
			return fmt.Errorf("the target is %d separate servers, and a message sent to one may not reach the others: give one server, or a cluster", n)
		}
		m.trackers = fanout.NewTrackerSet(ctx, run, &m.plan, m.target.url)
	}
	if agent, _ := run.Agent(); agent > 0 {
		return nil
	}
	go (&info.Sampler{Primaries: m.servers.Servers, Publish: run.SetReadings}).Run(ctx)
	if m.plan.Has(fanout.Stream) {
		return m.skipOldEntries(ctx)
	}
	return nil
}

// skipOldEntries moves the consumer groups of an earlier run past what it left unread,
// which this run's first messages would otherwise wait behind.
func (m *messaging) skipOldEntries(ctx context.Context) error {
	conns := map[uint16]*server.Conn{}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for group := 0; ; group++ {
		key := m.appendName(nil, fanout.AppendGroupName(nil, group))
		endpoint := m.endpointFor(key, 0)
		if conns[endpoint] == nil {
			link, err := m.servers.Node(int(endpoint)).Dial(ctx, 0)
			if err != nil {
				return errors.New(server.Explain(err))
			}
			defer link.Socket.Close()
			conns[endpoint] = &server.Conn{Socket: link.Socket}
		}
		err := conns[endpoint].Exchange(ctx, resp.AppendCommand(nil, "XGROUP", "SETID", string(key), consumerGroup, "$"), 1, server.Refused)
		if server.IsRefusal(err) { // no such stream; they are numbered without gaps
			return nil
		} else if err != nil {
			return errors.New(server.Explain(err))
		}
	}
}

// appendName appends the channel or stream of an audience.
func (m *messaging) appendName(buf, audience []byte) []byte {
	if buf = append(buf, m.prefix...); m.plan.Has(fanout.Stream) {
		buf = append(buf, "stream:"...)
	}
	return append(buf, audience...)
}

// namesOf returns the channels, or the one stream, that the connection in a slot reads.
func (m *messaging) namesOf(index int) (names []string) {
	add := func(wanted bool, audience []byte) {
		if wanted {
			names = append(names, string(m.appendName(nil, audience)))
		}
	}
	add(m.plan.Has(fanout.Broadcast) || m.plan.Silent() && !m.plan.Grouped, []byte("all"))
	add(m.plan.Grouped, fanout.AppendGroupName(nil, m.plan.GroupOf(index)))
	add(m.plan.Has(fanout.User), fanout.AppendClientName(nil, index))
	return names
}

// endpointFor returns the server at which the connection in a slot uses a channel or stream.
// A plain channel is served by every node of a cluster, so those connections are spread.
func (m *messaging) endpointFor(name []byte, index int) uint16 {
	if m.sharded || m.plan.Has(fanout.Stream) {
		return m.servers.Owner(slot.Of(name))
	}
	const goldenStep = 10125 // about slot.Count over the golden ratio, which spreads consecutive indexes evenly
	return m.servers.Owner(index * goldenStep % slot.Count)
}

func (m *messaging) NewWorker(shard protocol.Shard) protocol.Worker {
	k := &messagingWorker{messaging: m, shard: shard, publishers: map[uint16]*publisher{}}
	if m.trackers == nil {
		return k
	}
	k.tracker = m.trackers.NewTracker(shard)
	return struct {
		protocol.Worker
		protocol.DeliveryTracker
	}{k, k.tracker}
}

// A messagingWorker is the messaging workload on one shard.
type messagingWorker struct {
	*messaging
	shard   protocol.Shard
	tracker *fanout.Tracker // nil for listeners
	grouper server.ErrorGrouper
	scratch []byte

	mu         sync.Mutex
	publishers map[uint16]*publisher // by endpoint
}

func (k *messagingWorker) Draw(r *protocol.Request) { k.plan.Weights.Draw(r, k.shard.Rand()) }

func (k *messagingWorker) Dial(ctx context.Context, at protocol.ConnSlot) (protocol.Link, error) {
	names := k.namesOf(at.Index)
	r := receiver{messagingWorker: k, index: int32(at.Index), name: []byte(names[0]), login: k.target.Connector.Login.Current()}
	r.endpoint = k.endpointFor(r.name, at.Index)
	link, err := k.servers.Node(int(r.endpoint)).Dial(ctx, at.Index)
	if err != nil {
		k.servers.MarkStale()
		return link, err
	}
	conn := &server.Conn{Socket: link.Socket, Pushes: true}
	if k.plan.Has(fanout.Stream) {
		link.Codec, err = newConsumer(ctx, conn, r)
	} else {
		link.Codec, err = newSubscriber(ctx, conn, r, names)
	}
	if err != nil {
		k.servers.MarkStale()
		return protocol.Link{}, err
	}
	if k.tracker != nil { // so that no message waits for the publisher's handshake
		select {
		case <-k.publisherAt(r.endpoint).dialed:
		case <-ctx.Done():
		}
	}
	link.Early = conn.Unread()
	return link, nil
}

// A receiver is what a subscriber and a consumer have in common.
type receiver struct {
	protocol.QuietCodec
	*messagingWorker
	reader   resp.Reader
	member   fanout.Member
	name     []byte // of its first channel, or its stream
	login    server.Login
	index    int32
	endpoint uint16
}

func (r *receiver) Opened(protocol.Conn) {
	if r.tracker != nil {
		r.tracker.Join(&r.member, int(r.index), "")
	}
}

// Send publishes through the shard's publisher, not on this connection. The request ends at
// its first delivery, or with an error reply.
func (r *receiver) Send(buf []byte, request *protocol.Request) []byte {
	message := r.tracker.Send(&r.member, request)
	r.scratch = r.appendName(r.scratch[:0], message.To)
	fanout.CountInbound(r.shard, request, r.size())
	r.publisherAt(r.endpointFor(r.scratch, int(r.index))).publish(r.scratch, message, request)
	return buf
}

// moved reports whether a failover or a resharding has given the connection another server.
func (r *receiver) moved() bool { return r.endpointFor(r.name, int(r.index)) != r.endpoint }

func (r *receiver) Closed(_ protocol.Conn, err error) {
	if r.tracker != nil {
		r.tracker.Drop(&r.member)
	}
	if err != nil {
		r.servers.MarkStale()
	}
}

func (r *receiver) Transcribe(request *protocol.Request) protocol.Transcript {
	command := fmt.Sprintf("%s (%s, %s)", r.verb(), r.plan.Mix[request.Op].Scenario, units.Bytes(r.size()))
	return protocol.Transcript{Request: protocol.Message{Body: []byte(command)}}
}

func (m *messaging) verb() string {
	switch {
	case m.plan.Has(fanout.Stream):
		return "XADD"
	case m.sharded:
		return "SPUBLISH"
	}
	return "PUBLISH"
}

// refusal words an error reply to a subscriber, a consumer or a publisher.
func (m *messaging) refusal(message []byte, grouper *server.ErrorGrouper) string {
	if m.servers.Redirects(message) {
		m.servers.MarkStale()
		return "the slot of a channel or stream has moved to another primary"
	}
	checkFailover(m.servers, message)
	return grouper.Cause(message)
}

package redis

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/redis/internal/info"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/topology"
	"github.com/knee/knee/protocols/redis/internal/traffic"
)

// The counters, as indexes into the description's.
const (
	hits = iota
	misses
	moved
	asked
)

const (
	lowHitRatio = 0.9
	// Discovery clamps --timeout: a short one is meant for requests, and a long one must not keep
	// the user waiting for a dead address.
	minSetupTimeout, maxSetupTimeout = 2 * time.Second, 10 * time.Second
)

func setupTimeout(run protocol.Run) time.Duration {
	return min(max(run.Timeout(), minSetupTimeout), maxSetupTimeout)
}

type workload struct {
	settings *settings
	target   *target
	plan     *traffic.CommandSet
	trace    func(protocol.Trace) // nil outside knee try, which neither prefills nor checks keys
	leftover traffic.PrefillState // zero without a prefill

	// Set by Prepare.
	servers *topology.Map
	mix     *traffic.Mix
	clients keys.Clients
	change  func(*traffic.CommandSet)
	current atomic.Pointer[traffic.Mix] // mix, until an option is changed
	filled  atomic.Int64                // the memory in use on one store when the run began; 0 is not known
}

func (w *workload) Describe() protocol.Description {
	summary := w.plan.Summary()
	if w.servers != nil && len(w.servers.Primaries()) > 1 {
		summary += fmt.Sprintf(", %d shards", len(w.servers.Primaries()))
	}
	sharedLimit := protocol.SharedBytes
	if w.settings.client == goRedisClient {
		summary, sharedLimit = summary+", through go-redis", math.MaxInt
	}
	var prefill string
	if w.plan.Prefills() {
		prefill = w.leftover.String()
	}
	d := protocol.Description{
		Protocol:   name,
		URL:        w.target.url,
		Summary:    summary,
		Operations: w.plan.Operations(),
		Counters: []protocol.Counter{
			hits:   {Name: "hits", Unit: stats.Count},
			misses: {Name: "misses", Unit: stats.Count},
			moved:  {Name: "moved", Unit: stats.Count},
			asked:  {Name: "ask", Unit: stats.Count},
		},
		Blocks:       w.plan.Blocks(),
		Secrets:      w.target.secrets,
		Addresses:    w.target.Connector.Dialer.Addresses(),
		Local:        w.target.Connector.Dialer.Local(),
		Advise:       func(totals protocol.Totals) []string { return append(w.adviseFill(), w.advise(totals)...) },
		Trace:        func(show func(protocol.Trace)) { w.trace = show },
		Prefill:      prefill,
		KeepsPrefill: w.leftover.Data != "",
		RequestBytes: w.plan.RequestBytes(sharedLimit),
	}
	if d.Live, d.LaterOperations = w.plan.Live(), w.plan.LaterOperations(); d.Live != nil {
		start := *w.plan // a copy, since Prepare may set the capacity while a change is checked
		start.Settings = new(*start.Settings)
		d.Change = func(changes protocol.Changes) (func(), error) {
			changed, err := start.Changed(changes)
			return func() { w.change(changed) }, err
		}
	}
	return d
}

func (w *workload) command(r *protocol.Request) *traffic.Command {
	return w.current.Load().Commands[r.Op]
}

// adviseFill corrects the label of a --fill, whose number of keys comes from a formula.
func (w *workload) adviseFill() []string {
	filled := w.filled.Load()
	if filled == 0 { // Prepare may still be setting the capacity
		return nil
	}
	wanted, actual := w.plan.Fill(), float64(filled)/float64(max(w.plan.Capacity, 1))
	if wanted == 0 || math.Abs(actual-wanted) < 0.1 {
		return nil
	}
	return []string{fmt.Sprintf("The cache was %.0f%% full, not %.0f%%. --fill counts only its own keys, with 300 bytes of overhead each, and Redis rounds sizes up.", 100*actual, 100*wanted)}
}

func (w *workload) advise(totals protocol.Totals) []string {
	if len(totals.Counters) <= misses || totals.Counters[misses] == 0 || w.trace != nil {
		return nil
	}
	if w.plan.Blocks() != nil {
		return []string{fmt.Sprintf("%s requests found nothing. A blocking command that does so has its whole wait as its latency, which says nothing about the server.",
			units.Count(totals.Counters[misses]))}
	}
	ratio := float64(totals.Counters[hits]) / float64(totals.Counters[hits]+totals.Counters[misses])
	if ratio >= lowHitRatio {
		return nil
	}
	remedy := "add --prefill to write the keys first, or name your own with --key-prefix and --keys"
	if w.plan.Prefills() {
		remedy = "prefilled keys were evicted, expired or are not the ones read"
	}
	return []string{fmt.Sprintf("The hit ratio is %s, and cheap misses flatter the result: %s.", units.Percent(ratio), remedy)}
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) (err error) {
	timeout := setupTimeout(run)
	if w.servers, err = w.target.discover(ctx, run, run.SetEndpoints); err != nil {
		return err
	}
	if w.plan.NeedsCapacity() {
		if w.plan.Capacity, err = w.capacity(ctx, timeout); err != nil {
			return fmt.Errorf("--fill needs the size of the cache, but %w: add --capacity, such as --capacity 3GB", err)
		}
	}
	w.clients.Agent, w.clients.Agents = run.Agent()
	w.plan.Placeholders.Prepare(run)
	if w.mix, err = w.plan.Build(run.Seed(), &w.clients); err != nil {
		return err
	}
	if w.servers.Cluster {
		w.locateKeys(ctx, w.mix, timeout)
	}
	w.current.Store(w.mix)
	w.change = func(plan *traffic.CommandSet) {
		if mix, err := plan.Build(run.Seed(), &w.clients); err == nil { // Changed has checked it
			if w.servers.Cluster {
				w.locateKeys(ctx, mix, timeout)
			}
			w.current.Store(mix)
		}
	}
	if w.mix.Prefill != nil && w.trace != nil {
		w.trace(protocol.Trace{Note: protocol.Note{Text: "a run would write its keys first"}})
	} else if w.mix.Prefill != nil && !w.plan.Prefilled(w.leftover) {
		if err := w.prefill(ctx, run); err != nil {
			return err
		}
	}
	if w.mix.Probes != nil && w.trace == nil {
		if err := w.checkKeys(ctx, timeout); err != nil {
			return err
		}
	}
	if w.clients.Agent == 0 {
		go (&info.Sampler{Primaries: w.servers.Servers, Publish: func(readings []stats.Reading) {
			if at := slices.IndexFunc(readings, func(r stats.Reading) bool { return r.Name == stats.Memory && r.Value > 0 }); at >= 0 {
				w.filled.CompareAndSwap(0, int64(readings[at].Value)/int64(max(len(w.servers.Stores()), 1)))
			}
			run.SetReadings(readings)
		}}).Run(ctx)
	}
	return nil
}

// capacity is the memory that the keys must fit. Separate servers each hold them all, so the smallest decides.
func (w *workload) capacity(ctx context.Context, timeout time.Duration) (int64, error) {
	if w.servers.Stores() == nil {
		return info.Capacity(ctx, w.servers.Primaries(), timeout)
	}
	least := int64(math.MaxInt64)
	for _, store := range w.servers.Stores() {
		size, err := info.Capacity(ctx, []*server.Node{store}, timeout)
		if err != nil {
			return 0, err
		}
		least = min(least, size)
	}
	return least, nil
}

// locateKeys has a primary say which argument of each command is its key.
func (w *workload) locateKeys(ctx context.Context, mix *traffic.Mix, timeout time.Duration) {
	admin := server.Admin{Node: w.servers.Primaries()[0]}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	mix.LocateKeys(func(words []string) (index int, known bool) {
		err := admin.Ask(ctx, timeout, func(ctx context.Context, client *goredis.Client) (err error) {
			index, err = server.FirstKey(ctx, client, words)
			return err
		})
		return index, err == nil
	})
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	base := &worker{workload: w, shard: shard, drawsFrom: w.mix, generator: w.mix.NewGenerator(shard.Rand().Uint64(), shard.Take)}
	if w.servers.Cluster || w.settings.sentinel != "" {
		return router{base}
	}
	return base
}

package redis

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/traffic"
)

const (
	// A batcher waits for each batch, so it takes several to keep a server busy
	// across a network, and more for a cluster.
	batchersPerPrimary, maxBatchers = 8, 64
	batchKeys, batchBytes           = 1000, 256 << 10
	// minBatchTimeout is the least time that a batch is given.
	minBatchTimeout = 10 * time.Second
)

// prefill writes each key once. It first removes what earlier runs of a table wrote beyond this run's --fill.
func (w *workload) prefill(ctx context.Context, run protocol.Run) error {
	for _, removal := range w.plan.Removals(w.leftover, &w.clients) {
		if w.servers.Cluster {
			(&traffic.Mix{Prefill: removal.Command}).LocateKeys(func([]string) (int, bool) { return 1, true })
		}
		if err := w.sendToEach(ctx, run, "clearing", removal.Command, removal.Keys); err != nil {
			return err
		}
	}
	return w.sendToEach(ctx, run, "prefill", w.mix.Prefill, w.plan.Keys())
}

// sendToEach sends a command once for each key of this agent's share, to every store.
func (w *workload) sendToEach(ctx context.Context, run protocol.Run, task string, command *traffic.Command, all keys.Range) error {
	if w.servers.Stores() == nil {
		return w.sendToStore(ctx, run, task, command, all, nil)
	}
	for _, store := range w.servers.Stores() {
		if err := w.sendToStore(ctx, run, task, command, all, store); err != nil {
			return fmt.Errorf("%s: %w", store.Address, err)
		}
	}
	return nil
}

func (w *workload) sendToStore(ctx context.Context, run protocol.Run, task string, command *traffic.Command, all keys.Range, store *server.Node) error {
	share := all.Share(uint64(w.clients.Agent), uint64(w.clients.Agents))
	primaries := len(w.servers.Primaries())
	size := max(command.MaxValue(), 1)
	batch := uint64(max(min(batchKeys, batchBytes/size)*primaries, 1))
	// Huge values are held in memory while they are sent, so few go at a time.
	batchers := max(min(batchersPerPrimary*primaries, maxBatchers, maxBatchers*batchBytes*16/size), 1)

	var claimed atomic.Uint64
	var progress sync.Mutex
	var done int64
	run.Progress(task, 0, int64(share.Len()))
	group, ctx := errgroup.WithContext(ctx)
	for index := range batchers {
		group.Go(func() error {
			b := w.newBatcher(index, max(run.Timeout(), minBatchTimeout))
			defer b.close()
			b.store = store
			for {
				first := claimed.Add(batch) - batch
				if first >= share.Len() {
					return nil
				}
				count := min(batch, share.Len()-first)
				if err := b.send(ctx, command, first, count); err != nil {
					return err
				}
				progress.Lock()
				done += int64(count)
				run.Progress(task, done, int64(share.Len()))
				progress.Unlock()
			}
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%s stopped after at least %s of %s keys: %s", task, units.Count(done), units.Count(share.Len()), server.Explain(err))
	}
	return nil
}

// checkKeys fails if none of a sample of the keys that the load reads exists.
func (w *workload) checkKeys(ctx context.Context, timeout time.Duration) error {
	const sample = 1000
	b := w.newBatcher(0, timeout)
	defer b.close()
	found := false
	b.onReply = func(reply *resp.Reply) { found = found || !reply.Empty }
	for _, probe := range w.mix.Probes {
		// If EXISTS is denied or a primary is down, skip the check: the hit ratio will show misses.
		if answered := b.send(ctx, probe, 0, sample) == nil; found || !answered {
			return nil
		}
	}
	remedy := "add --prefill to write them, or name your own with --key-prefix and --keys"
	if w.plan.Prefills() {
		remedy = "the prefill writes only the target's keys, and an entry of the mix reads others"
	}
	return fmt.Errorf("none of %s sampled keys exists, so only misses would be measured: %s; --expect-keys=false measures the misses", units.Count(sample), remedy)
}

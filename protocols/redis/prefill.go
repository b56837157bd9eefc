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
)

const (
	// A filler waits for each batch, so it takes several to keep a server busy
	// across a network, and more for a cluster.
	fillersPerPrimary, maxFillers = 8, 64
	batchKeys, batchBytes         = 1000, 256 << 10
	// minBatchTimeout is the least time that a batch is given.
	minBatchTimeout = 10 * time.Second
)

// prefill writes each key of this agent's share once.
func (w *workload) prefill(ctx context.Context, run protocol.Run) error {
	share := w.plan.Keys().Share(uint64(w.clients.Agent), uint64(w.clients.Agents))
	primaries := len(w.servers.Primaries())
	size := max(w.mix.Prefill.MaxValue(), 1)
	batch := uint64(max(min(batchKeys, batchBytes/size)*primaries, 1))
	// Huge values are held in memory while they are sent, so few go at a time.
	fillers := max(min(fillersPerPrimary*primaries, maxFillers, maxFillers*batchBytes*16/size), 1)

	var claimed atomic.Uint64
	var progress sync.Mutex
	var done int64
	run.Progress("prefill", 0, int64(share.Len()))
	group, ctx := errgroup.WithContext(ctx)
	for index := range fillers {
		group.Go(func() error {
			f := filler{workload: w, index: index, timeout: max(run.Timeout(), minBatchTimeout), conns: map[uint16]*server.Conn{}}
			defer f.close()
			for {
				first := share.First + claimed.Add(batch) - batch
				if first > share.Last {
					return nil
				}
				part := keys.Range{First: first, Last: min(first+batch-1, share.Last)}
				if err := f.write(ctx, part); err != nil {
					return err
				}
				progress.Lock()
				done += int64(part.Len())
				run.Progress("prefill", done, int64(share.Len()))
				progress.Unlock()
			}
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("prefill stopped after about %s of %s keys: %s", units.Count(done), units.Count(share.Len()), server.Explain(err))
	}
	return nil
}

// A filler writes batches of keys, with a connection to each server that needs one.
type filler struct {
	*workload
	index   int
	timeout time.Duration
	conns   map[uint16]*server.Conn

	// These buffers are reused for each batch.
	requests, answered []protocol.Request
	buf                []byte
}

func (f *filler) close() {
	for _, conn := range f.conns {
		_ = conn.Socket.Close()
	}
}

func (f *filler) write(ctx context.Context, part keys.Range) error {
	f.requests = f.requests[:0]
	for key := part.First; key <= part.Last; key++ {
		r := protocol.Request{Key: key, Aux: key}
		r.Endpoint = f.owner(f.mix.Prefill, &r)
		f.requests = append(f.requests, r)
	}
	for len(f.requests) > 0 {
		// Fillers begin at different requests, so that they spread over the servers.
		if err := f.exchange(ctx, f.requests[f.index%len(f.requests)].Endpoint); err != nil {
			return err
		}
	}
	return nil
}

// exchange sends the requests that are for one endpoint, and puts back those that it redirects.
func (f *filler) exchange(ctx context.Context, endpoint uint16) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	if f.conns[endpoint] == nil {
		link, err := f.servers.Node(int(endpoint)).Dial(ctx, f.index)
		if err != nil {
			return err
		}
		f.conns[endpoint] = &server.Conn{Socket: link.Socket}
	}
	f.take(endpoint)
	return f.conns[endpoint].Exchange(ctx, f.buf, len(f.answered), func(i int, reply *resp.Reply) error {
		if !reply.Failed || !f.servers.Redirects(reply.Message) {
			return server.Refused(i, reply)
		}
		r := f.answered[i]
		_, err := f.redirect(&r, reply.Message)
		r.Hops++
		f.requests = append(f.requests, r)
		return err
	})
}

// take moves an endpoint's requests into buf, and lists the request that each reply will answer.
func (f *filler) take(endpoint uint16) {
	others := f.requests[:0]
	f.buf, f.answered = f.buf[:0], f.answered[:0]
	for _, r := range f.requests {
		if r.Endpoint != endpoint {
			others = append(others, r)
			continue
		}
		f.buf, f.answered = appendRequest(f.buf, f.mix.Prefill, &r), append(f.answered, r)
		if r.Key&askBit != 0 {
			f.answered = append(f.answered, r)
		}
	}
	f.requests = others
}

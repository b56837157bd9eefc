package local

import (
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/internal/shard"
)

const (
	// Users move only once a shard has this many times its fair share per working connection.
	overloaded = 1.1
	// outageRecovery covers the longest dial backoff, so that all shards can reconnect after an outage.
	outageRecovery = 2500 * time.Millisecond
)

// A balancer moves users to the shards whose connections work, when the target accepts only some.
// Otherwise a shard's requests would queue while another's connections were idle. Connections stay on
// their shards and keep redialling, so the users can return.
type balancer struct {
	usable   []int // each shard's connections when users last moved; nil while none have
	parts    []int // how many of the slots that have users each shard was given
	notUntil time.Duration
}

// review reports whether the users must be redistributed.
func (b *balancer) review(reports []shard.Report, now time.Duration, loaded bool) bool {
	usable, short := make([]int, len(reports)), false
	for i, report := range reports {
		usable[i], short = report.Usable, short || report.Short
	}
	all := sum(usable)
	if short && all == 0 && loaded {
		// Total outage: wait, or the first shard to reconnect would get every shard's backlog.
		b.notUntil = now + outageRecovery
	}
	if !short || all == 0 || now < b.notUntil {
		moved := b.usable != nil
		b.usable = nil
		return moved
	}
	perConnection := float64(sum(b.parts)) / float64(all)
	for i, part := range b.parts {
		if float64(part) > math.Ceil(overloaded*perConnection*float64(usable[i])) {
			b.usable = usable
			return true
		}
	}
	return false
}

// share returns the slots whose users each shard runs. Only those below senders have any.
func (b *balancer) share(slots [][]int32, senders int) [][]int32 {
	b.parts = make([]int, len(slots))
	for i, own := range slots {
		b.parts[i], _ = slices.BinarySearch(own, int32(senders))
		if len(own) == 0 && b.usable != nil {
			b.usable[i] = 0 // connections were turned down since the review
		}
	}
	total, all := sum(b.parts), sum(b.usable)
	if all == 0 {
		b.usable = nil
		return slots
	}
	shared := make([][]int32, len(slots))
	var spare []int32
	for i, own := range slots {
		own = own[:b.parts[i]]
		b.parts[i] = total*sum(b.usable[:i+1])/all - total*sum(b.usable[:i])/all
		kept := min(len(own), b.parts[i])
		shared[i], spare = slices.Clone(own[:kept]), append(spare, own[kept:]...)
	}
	for i := range shared {
		more := b.parts[i] - len(shared[i])
		shared[i], spare = append(shared[i], spare[:more]...), spare[more:]
		slices.Sort(shared[i])
	}
	return shared
}

// heir returns the shard that takes over shard i's queue, if i has no usable connection.
func (b *balancer) heir(i int) (heir int, ok bool) {
	if b.usable == nil || b.usable[i] > 0 {
		return 0, false
	}
	return slices.Index(b.usable, slices.Max(b.usable)), true
}

func sum(counts []int) (all int) {
	for _, n := range counts {
		all += n
	}
	return all
}

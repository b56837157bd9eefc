package local

import (
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/internal/shard"
)

const (
	// overloaded is how far above its due a shard's part of the users must be before any move.
	overloaded = 1.1
	// outageRecovery is how long connections take to come back after an outage, by their backoff.
	outageRecovery = 2500 * time.Millisecond
)

// A balancer shares out the users by the connections that work, when the target opens only
// some. One thread would send on whichever of them is free, and several must do no worse.
// The connections stay where they are and keep trying, so the users can return.
type balancer struct {
	usable   []int // each shard's connections when users last moved; nil while none have
	parts    []int // how many of the slots that have users each shard was given
	notUntil time.Duration
}

// review reports whether the users are to be shared out anew.
func (b *balancer) review(reports []shard.Report, now time.Duration, loaded bool) bool {
	usable, short := make([]int, len(reports)), false
	for i, report := range reports {
		usable[i], short = report.Usable, short || report.Short
	}
	all := sum(usable)
	if short && all == 0 && loaded {
		// The first shard to come back must not be left with the backlog of all.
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
			b.usable[i] = 0 // a knob has taken them away since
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

// heir returns the shard that is to send what waits on shard i, if that cannot.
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

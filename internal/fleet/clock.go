package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	clockProbes = 8
	clockCheck  = 15 * time.Second
)

// A clock is an agent's estimate of the run's clock, which is the controller's. The epoch is set once,
// so that time never jumps. Later drift is added to the error bound instead.
type clock struct {
	conn    *nats.Conn
	subject subject

	mu sync.Mutex
	clockSample
}

// A clockSample assumes, as NTP does, that the controller read its clock half way through
// the round trip. The error is at most half the round trip.
type clockSample struct {
	epoch         time.Time
	offset, error time.Duration
}

func newClock(ctx context.Context, conn *nats.Conn, subject subject) (*clock, error) {
	c := &clock{conn: conn, subject: subject}
	var err error
	c.clockSample, err = c.measure(ctx)
	return c, err
}

// measure returns the sample with the shortest round trip of several.
func (c *clock) measure(ctx context.Context) (best clockSample, err error) {
	for i := range clockProbes {
		asked := time.Now()
		reading, err := ask[clockReading](ctx, c.conn, c.subject.clock(), struct{}{})
		if err != nil {
			return best, err
		}
		if half := time.Since(asked) / 2; i == 0 || half < best.error {
			middle := asked.Add(half)
			best = clockSample{epoch: middle.Add(-reading.Run), offset: middle.Sub(reading.Wall), error: half}
		}
	}
	return best, nil
}

func (c *clock) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(clockCheck):
		}
		if now, err := c.measure(ctx); err == nil {
			c.mu.Lock()
			c.offset, c.error = now.offset, now.error+now.epoch.Sub(c.epoch).Abs()
			c.mu.Unlock()
		}
	}
}

// estimate returns how far this machine's wall clock is ahead of the controller's,
// and how wrong the run's clock may be here.
func (c *clock) estimate() (offset, uncertainty time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offset, c.error
}

package protocol

import (
	"math"
	"sync"
	"testing"
)

func TestASlabReusesWhatIsFreedAndClearsIt(t *testing.T) {
	var slab Slab[int]
	var a, b, c Request
	*slab.Take(&a), *slab.Take(&b) = 1, 2
	*slab.Take(&a) = 3
	slab.Free(&a)
	if slab.Find(&a) != nil || *slab.Take(&c) != 0 || *slab.Find(&b) != 2 || len(slab.items) != 2 {
		t.Errorf("the slab holds %v", slab.items)
	}
}

func TestPerUserLosesNoUpdateAndKeepsUsersApart(t *testing.T) {
	var counts PerUser[int]
	users := []int32{0, 1, 1 << 10, 1 << 20, math.MaxInt32}
	var shards sync.WaitGroup
	for range 4 {
		shards.Go(func() {
			for i := range 500 {
				counts.Update(users[i%len(users)], func(old *int) *int {
					if old == nil {
						return new(1)
					}
					return new(*old + 1)
				})
			}
		})
	}
	shards.Wait()
	for _, user := range users {
		if got := *counts.Load(user); got != 400 {
			t.Errorf("user %d has %d, want 400", user, got)
		}
	}
	if counts.Load(2) != nil || counts.Load(5<<10) != nil || counts.Load(5<<20) != nil {
		t.Error("a user that was never updated has a value")
	}
}

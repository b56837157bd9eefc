package protocol

import "sync/atomic"

// A Slab holds what a worker keeps for some of its requests, such as where a redirect
// has sent one. It belongs to one shard. The worker calls Free from [Finisher.Ended].
type Slab[T any] struct {
	items []T
	free  []uint32
}

// Find returns r's item, or nil. The pointer is valid until the next Take.
func (s *Slab[T]) Find(r *Request) *T {
	if r.Handle == 0 {
		return nil
	}
	return &s.items[r.Handle-1]
}

// Take returns r's item, and gives it a zero one if it has none.
func (s *Slab[T]) Take(r *Request) *T {
	switch last := len(s.free) - 1; {
	case r.Handle != 0:
	case last >= 0:
		r.Handle, s.free = s.free[last], s.free[:last]
	default:
		s.items = append(s.items, *new(T))
		r.Handle = uint32(len(s.items))
	}
	return s.Find(r)
}

// Free gives back r's item, if it has one.
func (s *Slab[T]) Free(r *Request) {
	if item := s.Find(r); item != nil {
		*item = *new(T)
		s.free, r.Handle = append(s.free, r.Handle), 0
	}
}

// PerUser holds a value for each user that has one, such as its cookies. The zero value
// is ready, and belongs in the Workload: a user moves to another shard when the number of
// connections changes, perhaps with a reply still to come on the old one. So values are
// replaced and never changed, which makes them safe on any goroutine without a lock.
type PerUser[T any] struct {
	// A user's number is split into three indexes, and each level is made when first used.
	top [1 << 11]atomic.Pointer[level[level[T]]]
}

const levelBits = 10

type level[T any] [1 << levelBits]atomic.Pointer[T]

func (l *level[T]) at(index int32) *atomic.Pointer[T] { return &l[index&(1<<levelBits-1)] }

// Load returns the user's value, or nil. The caller must not change it.
func (p *PerUser[T]) Load(user int32) *T {
	if middle := p.top[user>>(2*levelBits)].Load(); middle != nil {
		if leaf := middle.at(user >> levelBits).Load(); leaf != nil {
			return leaf.at(user).Load()
		}
	}
	return nil
}

// Update replaces the user's value by what next makes of it. old may be nil, and next
// may be called again if another goroutine came between.
func (p *PerUser[T]) Update(user int32, next func(old *T) *T) {
	for value := p.place(user); ; {
		if old := value.Load(); value.CompareAndSwap(old, next(old)) {
			return
		}
	}
}

// Own returns the user's value, created as zero if need be, to be changed in place. The caller must
// ensure exclusive access.
func (p *PerUser[T]) Own(user int32) *T { return loadOrMake(p.place(user)) }

func (p *PerUser[T]) place(user int32) *atomic.Pointer[T] {
	return loadOrMake(loadOrMake(&p.top[user>>(2*levelBits)]).at(user >> levelBits)).at(user)
}

func loadOrMake[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}

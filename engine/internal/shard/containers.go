package shard

import (
	"math/bits"
	"time"
)

// A ring is a FIFO ring buffer that allocates only to grow.
type ring[T any] struct {
	items      []T // a power of two in length
	head, size int
	lastHead   int // at the last release
}

func (r *ring[T]) len() int { return r.size }

// at returns the i-th oldest item.
func (r *ring[T]) at(i int) *T { return &r.items[(r.head+i)&(len(r.items)-1)] }

// push adds a place at the back, which the caller must fill.
func (r *ring[T]) push() *T {
	if r.size == len(r.items) {
		r.reserve(1)
	}
	r.size++
	return r.at(r.size - 1)
}

// reserve makes room for more items in one step.
func (r *ring[T]) reserve(more int) {
	if wanted := r.size + more; wanted > len(r.items) {
		items := make([]T, max(1<<bits.Len(uint(wanted-1)), 16))
		n := copy(items, r.items[r.head:])
		copy(items[n:], r.items[:r.head])
		r.items, r.head = items, 0
	}
}

// pop removes the oldest item. It stays valid until the next push.
func (r *ring[T]) pop() *T {
	item := r.at(0)
	r.head = (r.head + 1) & (len(r.items) - 1)
	r.size--
	return item
}

// popNewest takes back the last push.
func (r *ring[T]) popNewest() *T {
	r.size--
	return r.at(r.size)
}

// keep removes the items for which wanted is false.
func (r *ring[T]) keep(wanted func(*T) bool) {
	kept := 0
	for i := range r.size {
		if item := r.at(i); wanted(item) {
			*r.at(kept) = *item
			kept++
		}
	}
	r.size = kept
}

// release frees an empty ring's buffer if it is very large, or large and idle since the last call.
func (r *ring[T]) release() {
	if r.size == 0 && (len(r.items) > 1<<15 || len(r.items) > 1<<10 && r.head == r.lastHead) {
		*r = ring[T]{}
	}
	r.lastHead = r.head
}

// alarms is a timer min-heap. container/heap would allocate for each push.
type alarms[T any] []alarm[T]

type alarm[T any] struct {
	at    time.Duration
	value T
}

func (h alarms[T]) next() time.Duration {
	if len(h) == 0 {
		return forever
	}
	return h[0].at
}

func (h *alarms[T]) add(at time.Duration, value T) {
	*h = append(*h, alarm[T]{at, value})
	heap := *h
	for i := len(heap) - 1; i > 0 && heap[i].at < heap[(i-1)/2].at; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
}

func (h *alarms[T]) pop() alarm[T] {
	heap := *h
	first, last := heap[0], len(heap)-1
	heap[0], heap[last] = heap[last], alarm[T]{}
	heap = heap[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && heap[child+1].at < heap[child].at {
			child++
		}
		if child >= last || heap[i].at <= heap[child].at {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
	*h = heap
	return first
}

// A freeList keeps a few short-lived values for their next use.
type freeList[T any] []*T

// take returns a value as it was given back, or a new one.
func (l *freeList[T]) take() *T {
	last := len(*l) - 1
	if last < 0 {
		return new(T)
	}
	value := (*l)[last]
	*l = (*l)[:last]
	return value
}

func (l *freeList[T]) give(value *T) {
	const most = 256
	if len(*l) < most {
		*l = append(*l, value)
	}
}

// buffers is a bounded pool of byte slices, for the few connections that need one at a time.
type buffers struct {
	largest int // larger buffers are not pooled
	kept    [][]byte
	bytes   int
}

func (b *buffers) take() []byte {
	if len(b.kept) == 0 {
		return nil
	}
	last := len(b.kept) - 1
	buffer := b.kept[last]
	b.kept, b.bytes = b.kept[:last], b.bytes-cap(buffer)
	return buffer
}

func (b *buffers) give(buffer []byte) {
	const mostBuffers, mostBytes = 256, 32 << 20
	if size := cap(buffer); size > 0 && size <= b.largest && len(b.kept) < mostBuffers && b.bytes+size <= mostBytes {
		b.kept, b.bytes = append(b.kept, buffer[:0]), b.bytes+size
	}
}

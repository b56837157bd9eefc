package dial

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// answerLife is how long a look-up is cached: briefly, so that a reconnection sees DNS
	// changes, but long enough for a burst of connections to share it.
	answerLife    = time.Second
	lookUpTimeout = 10 * time.Second
)

// A resolver gives the addresses of names.
type resolver struct {
	overrides []hostOverride
	lookUp    func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu      sync.Mutex
	answers map[string]*answer
}

// An answer is the result of one look-up, shared by all who wait for it.
type answer struct {
	ready     chan struct{}
	addresses []netip.Addr
	err       error

	mu     sync.Mutex
	failed []netip.Addr
}

// overridden returns the addresses that --resolve gives a host.
func (r *resolver) overridden(host string, port uint16) []netip.Addr {
	for _, p := range slices.Backward(r.overrides) {
		if (p.host == host || p.host == "*") && (p.port == port || p.port == 0) {
			return p.addresses
		}
	}
	return nil
}

// fixed returns the addresses of a host that needs no look-up.
func (r *resolver) fixed(host string, port uint16) []netip.Addr {
	if addresses := r.overridden(host, port); addresses != nil {
		return addresses
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address.Unmap()}
	}
	return nil
}

func (r *resolver) resolve(ctx context.Context, host string, port uint16) (*answer, error) {
	if addresses := r.fixed(host, port); addresses != nil {
		return &answer{addresses: addresses}, nil
	}
	r.mu.Lock()
	a := r.answers[host]
	if a == nil {
		a = &answer{ready: make(chan struct{})}
		if r.answers == nil {
			r.answers = map[string]*answer{}
		}
		r.answers[host] = a
		go r.fill(context.WithoutCancel(ctx), a, host)
	}
	r.mu.Unlock()
	select {
	case <-a.ready:
		return a, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *resolver) fill(ctx context.Context, a *answer, host string) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	a.addresses, a.err = r.lookUp(ctx, "ip", host)
	for i, address := range a.addresses {
		a.addresses[i] = address.Unmap()
	}
	// Name servers shuffle their answers, which would undo the spreading by slot.
	slices.SortFunc(a.addresses, netip.Addr.Compare)
	a.addresses = slices.Compact(a.addresses)
	close(a.ready)
	time.AfterFunc(answerLife, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.answers, host)
	})
}

// usable returns the reachable addresses that have not failed, or all of them if all have.
func (a *answer) usable(reachable func(netip.Addr) bool) []netip.Addr {
	a.mu.Lock()
	defer a.mu.Unlock()
	var sound, failed []netip.Addr
	for _, address := range a.addresses {
		switch {
		case !reachable(address):
		case slices.Contains(a.failed, address):
			failed = append(failed, address)
		default:
			sound = append(sound, address)
		}
	}
	if sound == nil {
		return failed
	}
	return sound
}

// avoid marks an address as failed until the answer expires.
func (a *answer) avoid(address netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.failed, address) {
		a.failed = append(a.failed, address)
	}
}

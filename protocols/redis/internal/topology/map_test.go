package topology

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/redis/internal/server"
)

var halves = []slotRange{{first: 0, last: 99, address: "[::1]:1"}, {first: 100, last: 16383, address: "[::1]:2"}}

// newMap returns a map of halves, and the roles that it last published.
func newMap(t *testing.T) (*Map, *[]protocol.Role) {
	t.Helper()
	u, _ := dial.ParseURL("redis://[::1]:1", []protocol.Scheme{{Name: "redis"}})
	dialer, err := new(dial.Settings).Dialer(u, option.Recorded{})
	if err != nil {
		t.Fatal(err)
	}
	roles := new([]protocol.Role)
	m := &Map{Cluster: true, connector: server.Connector{Dialer: dialer}, indexes: map[string]uint16{}}
	m.publish = func(endpoints []protocol.Endpoint) {
		*roles = nil
		for _, e := range endpoints {
			*roles = append(*roles, e.Role)
		}
	}
	m.apply(halves)
	return m, roles
}

func TestOnlyMovedChangesTheMap(t *testing.T) {
	for _, address := range []string{"[::1]:2", "::1:2", ":2", "?:2"} {
		m, _ := newMap(t)
		if to, err := m.Follow([]byte("ASK 5 "+address), 0); err != nil || to != (Redirect{1, true}) || m.Owner(5) != 0 {
			t.Errorf("ASK to %s gave %v, %v and the owner %d", address, to, err, m.Owner(5))
		}
		if to, err := m.Follow([]byte("MOVED 5 "+address), 0); err != nil || to != (Redirect{1, false}) || m.Owner(5) != 1 || m.Owner(6) != 0 {
			t.Errorf("MOVED to %s gave %v, %v and the owner %d", address, to, err, m.Owner(5))
		}
	}
}

func TestRolesFollowSlotsAndRedirects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, roles := newMap(t)
		expect := func(want ...protocol.Role) {
			t.Helper()
			if !slices.Equal(*roles, want) {
				t.Errorf("roles are %v, want %v", *roles, want)
			}
		}
		_, _ = m.Follow([]byte("ASK 5 [::1]:3"), 0)
		m.apply(halves)
		expect(protocol.Primary, protocol.Primary, protocol.RedirectOnly)
		time.Sleep(spareLifetime)
		m.apply(halves[1:])
		expect(protocol.Primary, protocol.Primary, protocol.Gone)
		m.apply([]slotRange{{first: 0, last: 99, address: "[::1]:3"}})
		expect(protocol.Gone, protocol.Primary, protocol.Primary)
	})
}

func TestRedirectsToEndlessAddressesAreBounded(t *testing.T) {
	m, _ := newMap(t)
	m.publish = func([]protocol.Endpoint) {}
	var err error
	for port := range maxEndpoints {
		_, err = m.Follow(fmt.Appendf(nil, "MOVED 1 :%d", port+10), 0)
	}
	if !errors.Is(err, errBadRedirect) || len(m.endpoints) != maxEndpoints {
		t.Errorf("got %v with %d endpoints", err, len(m.endpoints))
	}
}

func FuzzFollow(f *testing.F) {
	for _, seed := range []string{"MOVED 1 a:1", "ASK 16384 :1", "MOVED", "MOVED -1 a", "ASK 1 [:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		m, roles := newMap(t)
		if to, err := m.Follow([]byte(message), 0); err == nil && (*roles)[to.Endpoint] == protocol.Gone {
			t.Errorf("%q leads to an endpoint that is gone", message)
		}
	})
}

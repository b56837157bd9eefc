package engine

import "time"

// A spawner moves users and connections toward the wanted counts at the spawn rate.
type spawner struct {
	users, connections int
	next               time.Duration // when the next of each may come or go
}

func (s *spawner) arrived(load Load) bool {
	users, connections := load.counts()
	return s.users == users && s.connections == connections
}

// retarget follows a change of load. Idle time is not saved up, so spawning starts without a burst.
func (s *spawner) retarget(old, load Load, at time.Duration) {
	if s.arrived(old) || old.Paused {
		s.next = max(s.next, at)
	}
	if load.SpawnRate > 0 {
		s.next = min(s.next, at+seconds(1/load.SpawnRate))
	}
}

// move reports whether the counts have changed by time at.
func (s *spawner) move(load Load, at time.Duration) bool {
	if s.arrived(load) {
		return false
	}
	users, connections := load.counts()
	if load.SpawnRate == 0 {
		s.users, s.connections, s.next = users, connections, at
		return true
	}
	if at < s.next || load.Paused {
		return false
	}
	n := 1 + int((at-s.next).Seconds()*load.SpawnRate)
	s.next += seconds(float64(n) / load.SpawnRate)
	s.connections += min(max(connections-s.connections, -n), n)
	if load.Users == Auto && load.UserShare > 0 {
		load.Connections = s.connections
		users, _ = load.counts()
	}
	s.users += min(max(users-s.users, -n), n)
	return true
}

func seconds(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }

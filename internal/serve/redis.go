package serve

import (
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

func (s *countedTarget) serveRedis() error {
	// miniredis does its own listening, so it takes over the port held for it.
	held := s.listeners[redisPort][0]
	_ = held.Close()
	redis := miniredis.NewMiniRedis()
	// Retry: a child that is being forked holds a copy of the listener until it calls exec.
	for tries := 1; ; tries++ {
		err := redis.StartAddr(held.Addr().String())
		if err == nil {
			break
		}
		if tries == 100 || !sleep(s.ctx, 20*time.Millisecond) {
			return err
		}
	}
	s.stops = append(s.stops, redis.Close)
	redis.Server().SetPreHook(func(*server.Peer, string, ...string) bool {
		s.count.Add(1)
		return false
	})
	go func() {
		for sleep(s.ctx, time.Second) {
			redis.FastForward(time.Second) // its keys expire only when it is told to
		}
	}()
	return nil
}

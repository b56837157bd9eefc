package serve

import (
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

func (s *site) serveRedis() error {
	// miniredis does its own listening, so it takes over the port held for it.
	held := s.listeners[redisDoor][0]
	_ = held.Close()
	redis := miniredis.NewMiniRedis()
	if err := redis.StartAddr(held.Addr().String()); err != nil {
		return err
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

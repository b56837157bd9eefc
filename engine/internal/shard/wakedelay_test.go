package shard

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestWakeDelayTakesUpMostOfTheDelayOfWaking(t *testing.T) {
	const sleep, rounds = 200 * time.Microsecond, 10_000
	var h wakeDelay
	var late time.Duration
	random, early := rand.New(rand.NewPCG(1, 2)), 0
	for range rounds {
		asked := h.shorten(sleep)
		slept := asked + 30*time.Microsecond + time.Duration(random.Int64N(int64(20*time.Microsecond)))
		h.learn(asked, slept)
		if late += max(slept-sleep, 0); slept < sleep {
			early++
		}
	}
	if mean := late / rounds; mean > 10*time.Microsecond || early > rounds/4 {
		t.Errorf("woke %v late on average, and early %d times in %d", mean, early, rounds)
	}
	if short := 40 * time.Microsecond; h.shorten(short) != short {
		t.Errorf("a sleep of %v became %v", short, h.shorten(short))
	}
}

func TestAnExactClockNeedsNoWakeDelay(t *testing.T) {
	var h wakeDelay
	h.learn(time.Second, time.Second)
	h.learn(time.Second, time.Millisecond)
	h.learn(0, time.Millisecond)
	if h != 0 {
		t.Errorf("the delay is %v", time.Duration(h))
	}
}

package search_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
)

// A model is a target, a knob and an objective, all drawn from a seed. Times are in
// seconds, and a trait that is 0 is absent.
type model struct {
	capacity float64 // of the workers together
	workers  int
	work     string // the distribution of a worker's time
	travel   float64

	bypass, rare          float64 // shares of a mix that skip the queue: at once, and slowly
	bucket, burst         float64 // a limiter's rate, and the seconds of it that it saves
	served                int     // connections
	hangs, hangsAbove     float64
	errors                float64
	pause, pauseEvery     float64
	warming               float64
	collapseAt, weak, nap float64 // backlog that collapses it, the share of capacity left, and for how long
	slowAt, slowFor       float64 // when a neighbour takes half of its CPU, once
	limitsQueued, delays  bool    // the limiter guards one operation; it makes requests wait, and refuses none

	by   engine.Knob
	load engine.Load
	// The objective bounds a percentile, or the mean if percent is 0.
	percent, errorLimit float64
	limit               time.Duration
}

func drawModel(seed uint64) model {
	r := rand.New(rand.NewPCG(seed, 13))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	sometimes := func(chance float64) bool { return r.Float64() < chance }
	m := model{
		capacity: between(40, 600), workers: 1 << r.IntN(7), travel: between(0.0005, 0.02),
		work: []string{"constant", "uniform", "exponential", "lognormal"}[r.IntN(4)], load: engine.DefaultLoad(),
	}
	usual := float64(m.workers)/m.capacity + m.travel
	limit := min(max(usual*between(8, 60), 0.03), 8*usual+2, 8)
	if sometimes(0.25) {
		m.bypass = between(0.2, 0.8)
	}
	if sometimes(0.15) {
		m.rare = between(0.0005, 0.004)
	}
	if sometimes(0.2) {
		m.bucket, m.burst = m.capacity*between(0.3, 0.9), between(0.1, 30)
	}
	if sometimes(0.1) {
		m.served = int(m.capacity*usual*between(0.5, 3)) + 12
	}
	if sometimes(0.1) {
		m.hangs, m.hangsAbove = between(0.02, 0.2), m.capacity*between(0.4, 0.9)
	}
	if sometimes(0.15) {
		m.errors = []float64{0.0002, 0.002, 0.03}[r.IntN(3)]
	}
	if sometimes(0.2) {
		m.pause, m.pauseEvery = min(limit*between(0.1, 0.7), 0.5), between(2, 20)
	}
	if sometimes(0.15) {
		m.warming = between(1, 8)
	}
	if sometimes(0.15) {
		m.collapseAt, m.weak, m.nap = limit*between(0.5, 2), between(0.2, 0.7), between(0.2, 8)
	}

	switch think := seconds(between(0.1, 2)); r.IntN(10) {
	case 0:
		m.by = engine.Users
		if m.bucket+m.collapseAt+m.hangs > 0 { // without thought, refused users would spin
			m.load.ThinkMin, m.load.ThinkMax = think/2, think
		}
	case 1:
		m.by, m.load.ThinkMin, m.load.ThinkMax = engine.Users, think, think
	case 2:
		m.by, m.load.ThinkMin, m.load.ThinkMax = engine.Users, think/2, think
	case 3, 4:
		m.by, m.load.Interval = engine.Connections, think
	default:
		m.by, m.load.Poisson = engine.Rate, sometimes(0.25)
	}
	if m.by == engine.Users {
		m.served = 0 // who waits would depend on which connection the client picks
	}
	objectives := [][2]float64{{99, 0.01}, {99, 0.01}, {99, 0.01}, {90, 0.01}, {50, 0.01}, {0, 0.01}, {99, 0.001}, {95, 0.05}}
	drawn := objectives[r.IntN(len(objectives))]
	m.percent, m.errorLimit, m.limit = drawn[0], drawn[1], seconds(limit).Round(time.Millisecond)
	if sometimes(0.1) {
		m.slowAt, m.slowFor = between(3, 60), between(1, 15)
	}
	m.limitsQueued, m.delays = sometimes(0.5) && m.bucket > 0, sometimes(0.25) && m.bucket > 0
	return m
}

// grain is how often the client wakes. Few wakings are quick to simulate, and these are
// too close together to be blamed.
func (m model) grain() time.Duration { return min(m.limit/25, 20*ms) }

func (m model) slo() string {
	figure := "mean"
	if m.percent > 0 {
		figure = fmt.Sprint("p", m.percent)
	}
	return fmt.Sprintf("%s<%v,errors<%v%%", figure, m.limit, 100*m.errorLimit)
}

func seconds(s float64) time.Duration { return time.Duration(s * 1e9) }

func (m model) String() string {
	var traits []string
	for name, value := range map[string]float64{
		"bypass": m.bypass, "rare": m.rare, "bucket": m.bucket, "burst": m.burst, "served": float64(m.served), "hangs": m.hangs,
		"hangsAbove": m.hangsAbove, "errors": m.errors, "pause": m.pause, "pauseEvery": m.pauseEvery, "warming": m.warming,
		"collapseAt": m.collapseAt, "weak": m.weak, "nap": m.nap, "slowAt": m.slowAt, "slowFor": m.slowFor,
		"think": m.load.ThinkMax.Seconds(), "interval": m.load.Interval.Seconds(),
	} {
		if value > 0 {
			traits = append(traits, fmt.Sprintf("%s=%.3g", name, value))
		}
	}
	slices.Sort(traits)
	if m.bucket > 0 {
		traits = append(traits, fmt.Sprint("limitsQueued=", m.limitsQueued, " delays=", m.delays))
	}
	return fmt.Sprintf("%.0f/s on %d %s workers, by %s (poisson %v), %s: %s", m.capacity, m.workers, m.work, m.by, m.load.Poisson, m.slo(), strings.Join(traits, " "))
}

// server makes the target. One in its steady state is warm, has its CPU, and has no burst saved up.
func (m model) server(seed uint64, steady bool) *sim.Server {
	r, freeAt := rand.New(rand.NewPCG(seed, 1)), make(times, m.workers)
	var weakUntil, recent, last float64
	emptyAt := -m.burst
	if steady {
		emptyAt, m.warming, m.slowFor = -min(m.burst, 0.5), 0, 0
	}
	var weights protocol.Weights
	for _, share := range []float64{1 - m.bypass - m.rare, m.bypass, m.rare} {
		weights.Add(share)
	}
	serve := func(request sim.Request) sim.Reply {
		now := request.At.Seconds()
		if m.hangs > 0 {
			recent, last = recent*math.Exp(last-now)+1, now
		}
		admitted := now
		if m.bucket > 0 && (request.Op == 0 || !m.limitsQueued) {
			next := max(emptyAt, now-m.burst) + 1/m.bucket
			if next > now && !m.delays {
				return sim.Reply{After: seconds(m.travel), Cause: "HTTP 429"}
			}
			emptyAt, admitted = next, max(next, now)
		}
		switch {
		case r.Float64() < m.errors:
			return sim.Reply{After: seconds(m.travel), Cause: "HTTP 500"}
		case recent > m.hangsAbove && r.Float64() < m.hangs:
			return sim.Reply{Hang: true}
		case request.Op == 1:
			return sim.Reply{After: seconds(admitted - now + m.travel)}
		case request.Op == 2:
			return sim.Reply{After: 3 * time.Second}
		}
		work, start := m.draw(r), max(freeAt[0].at, admitted)
		if m.warming > 0 {
			work *= 1 + 2*math.Exp(-now/m.warming)
		}
		if m.collapseAt > 0 && start-now > m.collapseAt {
			weakUntil = now + m.nap
			return sim.Reply{After: seconds(m.collapseAt), Cause: "HTTP 503"}
		}
		if m.slowAt <= now && now < m.slowAt+m.slowFor {
			work *= 2
		}
		if now < weakUntil {
			work /= m.weak
		}
		if m.pause > 0 {
			start = max(start, math.Floor(start/m.pauseEvery)*m.pauseEvery+m.pause)
		}
		freeAt.postpone(start + work)
		return sim.Reply{After: seconds(start + work - now + m.travel)}
	}
	sessions := m.by == engine.Connections
	server := &sim.Server{Serve: serve, MaxServed: m.served, Sessions: sessions, Unordered: sessions}
	if m.bypass+m.rare > 0 {
		server.Operations, server.Weights = []string{"queued", "quick", "rare"}, weights
	}
	return server
}

func (m model) draw(r *rand.Rand) float64 {
	mean := float64(m.workers) / m.capacity
	switch m.work {
	case "uniform":
		return mean * (0.5 + r.Float64())
	case "exponential":
		return mean * r.ExpFloat64()
	case "lognormal":
		return mean * math.Exp(0.7*r.NormFloat64()-0.245)
	}
	return mean
}

package search_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
)

// holds reports whether a steady target meets the objective at a load for a length of time.
// It shares no code with the engine or the search, whose answers it checks.
func (m model) holds(seed uint64, value float64, length time.Duration) bool {
	latencies, failed := m.play(seed, value, length.Seconds())
	var timedOut, slow, sum float64
	for _, latency := range latencies {
		if sum += latency; math.IsInf(latency, 1) {
			timedOut++
		}
		if latency >= m.limit.Seconds() {
			slow++
		}
	}
	if len(latencies) < 10 || (failed+timedOut)/(failed+float64(len(latencies))) >= m.errorLimit {
		return false
	}
	tenth := len(latencies) / 10
	growth := percentile(latencies[len(latencies)-tenth:], 90) - percentile(latencies[:tenth], 90)
	if paced := m.by != engine.Users; paced && growth > length.Seconds()/100 && !math.IsInf(growth, 1) {
		return false
	}
	if m.percent == 0 {
		return sum/float64(len(latencies)) < m.limit.Seconds()
	}
	return slow <= math.Floor((1-m.percent/100)*float64(len(latencies))+1e-9)
}

// play returns the latencies of a run in seconds, in order and with +Inf for a time-out,
// and the number of error replies.
func (m model) play(seed uint64, value, length float64) (latencies []float64, failed float64) {
	const timeout = 10
	server, r := m.server(seed+1<<32, true), rand.New(rand.NewPCG(seed, 2))
	grain := m.grain().Seconds()
	awake := func(at float64) float64 { return math.Ceil(at/grain-1e-6) * grain }
	senders, pause := 1, func() float64 { return 1 / value }
	switch {
	case m.load.Poisson:
		pause = func() float64 { return r.ExpFloat64() / value }
	case m.by == engine.Connections:
		senders, pause = int(value), m.load.Interval.Seconds
	case m.by == engine.Users:
		senders, pause = int(value), func() float64 {
			return m.load.ThinkMin.Seconds() + r.Float64()*(m.load.ThinkMax-m.load.ThinkMin).Seconds()
		}
	}
	due, connections := make(times, senders), make(times, m.served)
	for i := range due {
		due[i] = moment{pause() * float64(i) / float64(senders), i}
	}
	slices.SortFunc(due, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for due[0].at < length {
		next, sent := due[0], due[0].at
		// A rate waits for a connection that is served, and a session has only its own.
		shared := m.served > 0 && m.by == engine.Rate
		if shared {
			sent = max(sent, connections[0].at)
		}
		sent = awake(sent)
		reply := sim.Reply{Hang: true}
		if m.served == 0 || shared || next.sender < m.served {
			request := sim.Request{At: seconds(sent)}
			if len(server.Weights) > 0 {
				request.Op, _ = slices.BinarySearch(server.Weights, r.Float64()*server.Weights.Total())
			}
			reply = server.Serve(request)
		}
		ended := awake(sent + reply.After.Seconds())
		switch {
		case reply.Hang || ended > next.at+timeout:
			latencies, ended = append(latencies, math.Inf(1)), next.at+timeout
		case reply.Cause != "":
			failed++
		default:
			latencies = append(latencies, ended-next.at)
		}
		if shared {
			connections.postpone(ended)
		}
		if m.by == engine.Users {
			next.at = ended
		}
		due.postpone(next.at + pause())
	}
	return latencies, failed
}

// percentile sorts the values.
func percentile(values []float64, percent float64) float64 {
	slices.Sort(values)
	return values[int(math.Ceil(percent/100*float64(len(values))))-1]
}

// A moment is when a sender, or a connection, is next free.
type moment struct {
	at     float64
	sender int
}

// times is a heap, with the earliest first.
type times []moment

// postpone moves the earliest to a later time. container/heap would take most of the test's time.
func (h times) postpone(to float64) {
	i, moved := 0, moment{to, h[0].sender}
	for child := 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].at < h[child].at {
			child++
		}
		if h[child].at >= to {
			break
		}
		h[i] = h[child]
	}
	h[i] = moved
}

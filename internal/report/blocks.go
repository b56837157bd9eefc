package report

import (
	"math"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

// Blocks splits a target's measured time into equal spans, whose spread gives the confidence intervals.
type Blocks struct {
	Total      []Block            `json:"total"`
	Operations map[string][]Block `json:"operations,omitempty"`
	Journeys   map[string][]Block `json:"journeys,omitempty"`
	Timers     map[string][]Block `json:"timers,omitempty"`
}

// A Block holds what ended in one span.
type Block struct {
	Seconds  float64 `json:"seconds"`
	Rate     float64 `json:"rate"`
	OK       int64   `json:"ok"`
	Errors   int64   `json:"errors"`
	Received int64   `json:"received,omitempty"`
	Lost     int64   `json:"lost,omitempty"`
	Ranked   *Ranked `json:"ranked_ms"`
}

func blocksOf(of session.Blocks) *Blocks {
	if len(of.Total) == 0 {
		return nil
	}
	list := func(blocks []session.Block) []Block {
		return each(blocks, func(b session.Block) Block {
			seconds := b.Span.Seconds()
			return Block{rounded(seconds), perSecond(b.Replies, seconds), b.Requests.OK, b.Requests.Errors(), b.Deliveries.Received, b.Deliveries.Lost, rankedOf(b.Latency)}
		})
	}
	named := func(rows map[string][]session.Block) (made map[string][]Block) {
		for name, blocks := range rows {
			if made == nil {
				made = map[string][]Block{}
			}
			made[name] = list(blocks)
		}
		return made
	}
	return &Blocks{list(of.Total), named(of.Operations), named(of.Journeys), named(of.Timers)}
}

func (f Figures) asBlock(seconds float64, counters map[string]int64) Block {
	return Block{seconds, f.Throughput, f.Requests.OK + f.Requests.Held, f.Requests.Errors(), counters[received], counters[lost], f.Ranked}
}

// seriesBlocks makes blocks of the time series' samples within a span of measured time. It is the
// fallback for a step, a killed run and a first-release report, which have no blocks.
func (t TargetReport) seriesBlocks(from, seconds float64) (blocks []Block) {
	at := 0.0
	for _, s := range t.Series {
		waitsForTurn := s.Users == 0 && s.Connections == 0 && s.Requests == stats.Requests{}
		if s.Paused || waitsForTurn {
			continue
		}
		if middle := at + s.Seconds/2; middle > from && middle < from+seconds {
			blocks = append(blocks, Figures{Requests: s.Requests, Throughput: s.Rate, Ranked: s.Ranked}.asBlock(s.Seconds, s.Counters))
		}
		at += s.Seconds
	}
	return blocks
}

// value returns a percentile: NaN if there is none, and +Inf for no reply.
func (r *Ranked) value(index int) float64 {
	if r == nil {
		return math.NaN()
	}
	if value := r.values()[index]; value != nil {
		return float64(*value)
	}
	return math.Inf(1)
}

func (f Figures) rankedValue(index int) float64 { return f.Ranked.value(index) }

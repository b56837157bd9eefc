package report

import (
	"cmp"
	"maps"
	"math"
	"slices"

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

	journeys *Block // the same span's, if it has any
}

// paced returns the block of journeys if there are any, or else that of requests.
func (b Block) paced() *Block { return cmp.Or(b.journeys, &b) }

// totalWithJourneys returns the blocks of the whole, each with the sum of its journeys.
func (b *Blocks) totalWithJourneys() []Block {
	if b == nil {
		return nil
	}
	total := slices.Clone(b.Total)
	for _, name := range slices.Sorted(maps.Keys(b.Journeys)) {
		for i, part := range b.Journeys[name][:min(len(b.Journeys[name]), len(total))] {
			sum := cmp.Or(total[i].journeys, &Block{})
			total[i].journeys = &Block{Rate: sum.Rate + part.Rate, OK: sum.OK + part.OK, Errors: sum.Errors + part.Errors}
		}
	}
	return total
}

func blocksOf(of session.Blocks) *Blocks {
	if len(of.Total) == 0 {
		return nil
	}
	list := func(blocks []session.Block) []Block {
		return each(blocks, func(b session.Block) Block {
			seconds := b.Span.Seconds()
			return Block{rounded(seconds), perSecond(b.Replies, seconds), b.Requests.OK, b.Requests.Errors(), b.Deliveries.Received, b.Deliveries.Lost, rankedOf(b.Latency), nil}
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
	b := Block{seconds, f.Throughput, f.Requests.OK + f.Requests.Held, f.Requests.Errors(), counters[received], counters[lost], f.Ranked, nil}
	if j := f.JourneyTotal; j != nil {
		b.journeys = &Block{Rate: j.Throughput, OK: j.OK, Errors: j.asRequests().Errors()}
	}
	return b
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

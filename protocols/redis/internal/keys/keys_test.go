package keys

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/splitmix"
)

func draw(pattern Pattern, space Space, clients *Clients, n int) (keys []uint64) {
	chooser, random := NewChooser(pattern, space, clients), splitmix.Rand(1)
	for range n {
		keys = append(keys, chooser.Key(chooser.Reserve(1, &random, (*protocol.Sequence).Take)))
	}
	return keys
}

func newClients(agent, agents, connections int) *Clients {
	c := &Clients{Agent: agent, Agents: agents}
	c.Connections.Store(int64(connections))
	return c
}

func TestRandomPatternsHaveTheirDistributions(t *testing.T) {
	const draws = 100_000
	keys := Range{101, 150}
	bell := func(median, stddev float64) func(float64) float64 {
		return func(key float64) float64 {
			return math.Erf((key+0.5-median)/stddev/math.Sqrt2) - math.Erf((key-0.5-median)/stddev/math.Sqrt2)
		}
	}
	power := func(exponent float64) func(float64) float64 {
		return func(key float64) float64 { return math.Pow(key-100, -exponent) }
	}
	for name, test := range map[string]struct {
		pattern Pattern
		space   Space
		weight  func(key float64) float64
	}{
		"uniform":        {Uniform, Space{Range: keys}, func(float64) float64 { return 1 }},
		"gaussian":       {Gaussian, Space{Range: keys}, bell(125.5, 50.0/6)},
		"gaussian, edge": {Gaussian, Space{Range: keys, Median: new(101.0), Stddev: 20}, bell(101, 20)},
		"zipf 0.5":       {Zipf, Space{Range: keys, Exponent: 0.5}, power(0.5)},
		"zipf 1":         {Zipf, Space{Range: keys, Exponent: 1}, power(1)},
		"zipf 2":         {Zipf, Space{Range: keys, Exponent: 2}, power(2)},
		"zipf by number": {Zipf, Space{Range: keys, Exponent: 4, ByNumber: true}, func(key float64) float64 { return math.Pow(key, -4) }},
	} {
		counts := make([]float64, keys.Len())
		for _, key := range draw(test.pattern, test.space, newClients(0, 1, 1), draws) {
			counts[key-keys.First]++
		}
		var total, chiSquare float64
		for i := range counts {
			total += test.weight(float64(101 + i))
		}
		for i, count := range counts {
			want := draws * test.weight(float64(101+i)) / total
			chiSquare += (count - want) * (count - want) / want
		}
		if chiSquare > 85 { // the 99.9th percentile for 49 degrees of freedom
			t.Errorf("%s: chi-square is %.0f for %v", name, chiSquare, counts)
		}
	}
}

func TestEveryPatternStaysInItsRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.Uint64Range(0, Max).Draw(t, "first")
		space := Space{Range: Range{first, rapid.Uint64Range(first, Max).Draw(t, "last")}, Exponent: rapid.Float64Range(0.01, 5).Draw(t, "exponent")}
		space.ByNumber = rapid.Bool().Draw(t, "by number")
		for pattern := range patterns {
			for _, key := range draw(Pattern(pattern), space, newClients(2, 3, 20), 20) {
				if key < space.First || key > space.Last {
					t.Fatalf("%v drew %d", Pattern(pattern), key)
				}
			}
		}
	})
}

func TestAPassOfAWalkVisitsEachKeyOnceOverAllAgents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		space := Space{Range: Range{0, rapid.Uint64Range(0, 200).Draw(t, "last")}}
		agents, connections := rapid.IntRange(1, 4).Draw(t, "agents"), rapid.IntRange(0, 300).Draw(t, "connections")
		pattern := rapid.SampledFrom([]Pattern{Sequential, Partitioned}).Draw(t, "pattern")
		var all []uint64
		for agent := range agents {
			all = append(all, draw(pattern, space, newClients(agent, agents, connections), int(space.Share(uint64(agent), uint64(agents)).Len()))...)
		}
		slices.Sort(all)
		if uint64(len(all)) != space.Len() || len(slices.Compact(all)) != len(all) || all[len(all)-1] != space.Last {
			t.Fatalf("drew %v", all)
		}
	})
}

func TestTheOrderOfWalks(t *testing.T) {
	for pattern, want := range map[Pattern][]uint64{
		Sequential:  {1, 2, 3, 4, 5, 6, 7, 1},
		Partitioned: {1, 4, 6, 2, 5, 7, 3, 1},
		Lockstep:    {1, 1, 1, 2, 2, 2, 3, 3},
	} {
		if got := draw(pattern, Space{Range: Range{1, 7}}, newClients(0, 1, 3), 8); !slices.Equal(got, want) {
			t.Errorf("%v drew %v, want %v", pattern, got, want)
		}
	}
}

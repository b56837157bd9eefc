package session

import (
	"slices"
	"strings"
	"time"
)

// A Table is runs that differ in some settings, as far as they have come.
type Table struct {
	Dimensions []Dimension
	Cells      []Cell // every combination of values, the last dimension changing fastest
	Repeats    int    // of each cell

	// Measure and Counts are those of the cells. If those differ, the table is Mixed and Counts is empty.
	Measure, Counts string
	Mixed           bool
	Judged          bool // there is an objective

	Started time.Time
	Done    int           // runs
	Current int           // the cell whose run is going
	Left    time.Duration // about how long the rest will take; 0 is not known
}

// A Dimension is a flag or a parameter that a table varies, with its values in order.
type Dimension struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// A Cell sums up the runs of one combination of values. Its figures are their medians.
type Cell struct {
	Values []string // one for each dimension
	Runs   int      // that have finished

	// Measure names what it is scored by, such as throughput. A score is a rate, unless Counts names what it counts.
	Measure, Counts  string
	Score, Low, High float64
	P99              time.Duration // 0 is not known
	// Missed counts the runs that missed the objective or, without one, had 1% of errors.
	Missed int
	// Failed counts the runs that gave no figures, and Failure is the cause of one.
	Failed  int
	Failure string
	// AtLeast says that the score is a lower bound, and Saturated that this machine held it back.
	AtLeast, Saturated bool

	// BestOfRow marks the best of the cells that share their first value.
	Best, BestOfRow bool
}

// Scored reports whether any run of the cell has given figures.
func (c Cell) Scored() bool { return c.Runs > c.Failed }

// Like reports whether two cells have scores in the same unit.
func (c Cell) Like(other Cell) bool {
	return c.Scored() && other.Scored() && c.Measure == other.Measure && c.Counts == other.Counts
}

// Passed reports whether the cell has runs, and all of them met the objective.
func (c Cell) Passed() bool { return c.Runs > 0 && c.Missed+c.Failed == 0 }

// Runs returns the number of runs that the whole table takes.
func (t Table) Runs() int { return len(t.Cells) * t.Repeats }

// Missed reports whether there is an objective, and none of the cells that have run met it.
func (t Table) Missed() bool {
	return t.Judged && slices.ContainsFunc(t.Cells, Cell.Scored) && !slices.ContainsFunc(t.Cells, Cell.Passed)
}

// Name writes a cell's values as NAME=VALUE.
func (t Table) Name(c Cell) string {
	words := make([]string, len(c.Values))
	for i, value := range c.Values {
		words[i] = t.Dimensions[i].Name + "=" + value
	}
	return strings.Join(words, " ")
}

// Unit returns the word that follows a cell's score: what it counts, or its measure if that is not the table's.
func (t Table) Unit(c Cell) string {
	if c.Counts == "" && c.Measure != t.Measure {
		return c.Measure
	}
	return c.Counts
}

// Grid lays the cells out with a column for each value of the last dimension.
func (t Table) Grid() [][]Cell {
	columns := 1
	if len(t.Dimensions) > 0 {
		columns = max(len(t.Dimensions[len(t.Dimensions)-1].Values), 1)
	}
	return slices.Collect(slices.Chunk(t.Cells, columns))
}

// Heat places a cell's score between the lowest in its unit, which is 0, and the highest,
// which is 1. Scores that all lie within a tenth of the highest stay near 1.
func (t Table) Heat(c Cell) float64 {
	low, high := c.Score, c.Score
	for _, other := range t.Cells {
		if other.Like(c) {
			low, high = min(low, other.Score), max(high, other.Score)
		}
	}
	if low = min(low, 0.9*high); high == 0 {
		return 0
	}
	return (c.Score - low) / (high - low)
}

// Combinations lists every choice of one value from each dimension, in the order of a table's cells.
func Combinations(dimensions []Dimension) [][]string {
	all := [][]string{nil}
	for _, dimension := range dimensions {
		var longer [][]string
		for _, values := range all {
			for _, value := range dimension.Values {
				longer = append(longer, append(slices.Clip(values), value))
			}
		}
		all = longer
	}
	return all
}

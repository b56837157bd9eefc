package table

import (
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine/units"
)

// A CellEstimate describes a table cell for scheduling.
type CellEstimate struct {
	Length time.Duration // estimated; 0 if the run ends after a count of requests
	// Prefill identifies the data that a run writes before its load, if any. KeepsPrefill says that the data
	// outlasts the run, so the next run with the same Prefill can skip writing it.
	Prefill      string
	KeepsPrefill bool
}

// A Schedule is the order of a table's runs.
type Schedule struct {
	Cells []CellEstimate
	Order []int // the cell of each run
}

// NewSchedule runs every cell once per repeat, round-robin, so that drift in the target affects all
// cells alike. Within a round, cells with the same prefill are adjacent.
func NewSchedule(cells []CellEstimate, repeats int) Schedule {
	var round []int
	for i, first := range cells {
		for j, c := range cells {
			if !slices.Contains(round, j) && (j == i || c.Prefill == first.Prefill) {
				round = append(round, j)
			}
		}
	}
	return Schedule{cells, slices.Repeat(round, repeats)}
}

// String says how many runs there are, and how long they will take.
func (s Schedule) String() string {
	text := fmt.Sprintf("%d runs", len(s.Order))
	if repeats := len(s.Order) / len(s.Cells); len(s.Order) == 1 {
		text = "1 run"
	} else if repeats > 1 && len(s.Cells) > 1 {
		text += fmt.Sprintf(" (%d cells, %d times each)", len(s.Cells), repeats)
	}
	if left := s.left(nil, 0); left > 0 {
		text += " will take about " + units.Duration(left.Round(time.Second))
	} else {
		text += " will take a time that shows after the first"
	}
	prefills := 0
	for i, cell := range s.Order {
		c := s.Cells[cell]
		if c.Prefill != "" && (i == 0 || !c.KeepsPrefill || s.Cells[s.Order[i-1]].Prefill != c.Prefill) {
			prefills++
		}
	}
	switch {
	case prefills == 1:
		text += ", and one prefill"
	case prefills > 1:
		text += fmt.Sprintf(", and %d prefills", prefills)
	}
	return text
}

// left estimates the remaining time: each run's planned length plus the mean overrun of
// the finished runs. It is 0 if that cannot be told yet.
func (s Schedule) left(took []time.Duration, current time.Duration) (left time.Duration) {
	var extra time.Duration
	for i, time := range took {
		extra += time - s.Cells[s.Order[i]].Length
	}
	extra /= time.Duration(max(len(took), 1))
	for i, cell := range s.Order[len(took):] {
		length := s.Cells[cell].Length
		if length == 0 && len(took) == 0 {
			return 0
		}
		if length += extra; i == 0 {
			length = max(length-current, time.Second)
		}
		left += length
	}
	return left
}

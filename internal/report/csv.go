package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/units"
)

const deliveryRateColumn = "delivery_rate"

// writeCSV writes the time series, a row for each sample of each target.
func (r *Report) writeCSV(w io.Writer) error {
	if r.IsTable() {
		return r.writeCellsCSV(w)
	}
	// Targets differ in their counters and watched figures, so the columns are those of all.
	var names []string
	for _, t := range append([]TargetReport{{}}, r.Targets...) {
		for _, c := range r.csvCells(0, t, 0, Sample{}) {
			if !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	// It comes after the columns of both targets, so that those keep their places.
	if slices.ContainsFunc(r.Targets, func(t TargetReport) bool { return t.FanOut }) {
		names = append(names, deliveryRateColumn)
	}
	rows := [][]string{each(names, textCell)}
	for target, t := range r.Targets {
		for i, sample := range t.Series {
			row := make([]string, len(names))
			for _, c := range slices.Backward(r.csvCells(target, t, i, sample)) {
				row[slices.Index(names, c.name)] = c.text
			}
			rows = append(rows, row)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// textCell keeps a spreadsheet from taking text for a formula.
func textCell(text string) string {
	if text = strings.TrimSpace(redact.Clean(text)); strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}

type csvCell struct{ name, text string }

// csvCells returns the row for s, which is sample i of t.
func (r *Report) csvCells(target int, t TargetReport, i int, s Sample) []csvCell {
	q := s.Requests
	cells := []csvCell{
		number("at", &s.At), number("seconds", &s.Seconds), {"target", textCell(r.about(target, t.URL))},
		number("users", &s.Users), number("connections", &s.Connections), number("wanted_rate", &s.Wanted), number("rate", &s.Rate),
		number("due", &q.Due), number("ok", &q.OK), number("failed", &q.Failed),
		number("timed_out", &q.TimedOut), number("cancelled", &q.Cancelled), number("unsent", &q.Unsent),
	}
	ranked := cmp.Or(s.Ranked, &Ranked{}).values()
	for p, name := range rankedNames {
		cells = append(cells, number(name+"_ms", ranked[p]))
	}
	cells = append(cells, number("mean_ms", s.Mean), number("max_ms", s.Max), number("in_flight", &s.InFlight), number("waiting", &s.Waiting),
		number("opened", &s.Opened), number("bytes_sent", &s.BytesSent), number("bytes_received", &s.BytesReceived))
	if len(r.Targets) == 2 {
		first := &Ranked{} // the added_ columns are filled only in the second target's rows
		if series := r.Targets[0].Series; target == 1 && i < len(series) {
			first = cmp.Or(series[i].Ranked, first)
		}
		for p, name := range rankedNames {
			cells = append(cells, number("added_"+name+"_ms", added(first.values()[p], ranked[p])))
		}
	}
	cpu, memory := (*float64)(nil), (*int64)(nil)
	if own := r.Generator.Series; i < len(own) {
		cpu, memory = &own[i].CPU, &own[i].Memory
	}
	cells = append(cells, number("knee_cpu_cores", cpu), number("knee_memory_bytes", memory))
	for _, name := range slices.Sorted(maps.Keys(t.Counters)) {
		cell := csvCell{name, ""}
		if count, has := s.Counters[name]; has {
			cell = number(name, &count)
		}
		cells = append(cells, cell)
	}
	for _, w := range t.Watched {
		var value *float64
		if i < len(w.Values) {
			value = w.Values[i]
		}
		cells = append(cells, number(w.Source+" "+w.Name, value))
	}
	if t.FanOut && s.DeliveryRate != nil {
		cells = append(cells, number(deliveryRateColumn, s.DeliveryRate))
	}
	return cells
}

// number leaves the cell empty if there is no value.
func number[T ~int | ~int64 | ~float64](name string, value *T) csvCell {
	if value == nil {
		return csvCell{name, ""}
	}
	return csvCell{name, units.Exact(float64(*value))}
}

// writeCellsCSV writes a row for each target of each cell.
func (r *Report) writeCellsCSV(w io.Writer) error {
	t := r.Table()
	rows := r.cellRows(t)
	columns := r.cellColumns(t, rows)
	figure := func(value float64) string {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return ""
		}
		return units.Exact(rounded(value))
	}
	own := slices.Concat([]string{"cell", "label", "runs"}, each(columns, func(c cellColumn) string { return c.key }),
		[]string{"lowest", "highest", "missed", "failed", "at_least", "saturated", "best", "best_of_row", "unit"})
	varied := each(t.Dimensions, func(d session.Dimension) string {
		if slices.Contains(own, d.Name) {
			return "varied_" + d.Name
		}
		return textCell(d.Name)
	})
	records := [][]string{slices.Concat(own[:1], varied, own[1:])}
	for _, row := range rows {
		label, unit, low, high := "", "", math.NaN(), math.NaN()
		if scores := row.values((*Report).scoreOf); len(scores) > 0 {
			low, high = slices.Min(scores), slices.Max(scores)
			unit = cmp.Or(row.Counts, strings.TrimPrefix(t.Unit(row.Cell)+"_per_second", "_"))
		}
		if len(row.runs) > 0 && len(row.runs[0].Targets) > 1 {
			label = row.runs[0].name(row.target)
		}
		records = append(records, slices.Concat([]string{strconv.Itoa(row.number)}, each(row.Values, textCell),
			[]string{textCell(label), strconv.Itoa(row.Runs)}, each(columns, func(c cellColumn) string { return figure(median(row.values(c.read))) }),
			[]string{figure(low), figure(high), strconv.Itoa(row.Missed), strconv.Itoa(row.Failed)},
			each([]bool{row.AtLeast, row.Saturated, row.Best, row.BestOfRow}, strconv.FormatBool), []string{unit}))
	}
	return csv.NewWriter(w).WriteAll(records)
}

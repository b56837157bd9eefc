package report

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

// A column of the CSV gives its cell for a sample of a target, both by index.
type column struct {
	name string
	cell func(target, sample int) string
}

// writeCSV writes the time series, a row for each sample of each target.
func (r *Report) writeCSV(w io.Writer) error {
	columns := slices.Concat(r.sampleColumns(), r.differenceColumns(), r.generatorColumns(), r.targetColumns())
	rows := [][]string{each(columns, func(c column) string { return textCell(c.name) })}
	for target, t := range r.Targets {
		for sample := range t.Series {
			rows = append(rows, each(columns, func(c column) string { return c.cell(target, sample) }))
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

func optionalCell[T ~float64](value *T) string {
	if value == nil {
		return ""
	}
	return units.Exact(float64(*value))
}

func (r *Report) sampleColumns() []column {
	of := func(name string, cell func(Sample) string) column {
		return column{name, func(t, i int) string { return cell(r.Targets[t].Series[i]) }}
	}
	count := func(name string, value func(Sample) int64) column {
		return of(name, func(s Sample) string { return strconv.FormatInt(value(s), 10) })
	}
	columns := []column{
		of("at", func(s Sample) string { return units.Exact(s.At) }),
		of("seconds", func(s Sample) string { return units.Exact(s.Seconds) }),
		{"target", func(t, _ int) string { return textCell(r.about(t, r.Targets[t].URL)) }},
		count("users", func(s Sample) int64 { return int64(s.Users) }),
		count("connections", func(s Sample) int64 { return int64(s.Connections) }),
		of("wanted_rate", func(s Sample) string { return units.Exact(s.Wanted) }),
		of("rate", func(s Sample) string { return units.Exact(s.Rate) }),
		count("due", func(s Sample) int64 { return s.Requests.Due }),
		count("ok", func(s Sample) int64 { return s.Requests.OK }),
		count("failed", func(s Sample) int64 { return s.Requests.Failed }),
		count("timed_out", func(s Sample) int64 { return s.Requests.TimedOut }),
		count("cancelled", func(s Sample) int64 { return s.Requests.Cancelled }),
		count("unsent", func(s Sample) int64 { return s.Requests.Unsent }),
	}
	for p, name := range rankedNames {
		columns = append(columns, of(name+"_ms", func(s Sample) string { return optionalCell(s.percentile(p)) }))
	}
	return append(columns,
		of("mean_ms", func(s Sample) string { return optionalCell(s.Mean) }),
		of("max_ms", func(s Sample) string { return optionalCell(s.Max) }),
		count("in_flight", func(s Sample) int64 { return int64(s.InFlight) }),
		count("waiting", func(s Sample) int64 { return int64(s.Waiting) }),
		count("opened", func(s Sample) int64 { return s.Opened }),
		count("bytes_sent", func(s Sample) int64 { return s.BytesSent }),
		count("bytes_received", func(s Sample) int64 { return s.BytesReceived }),
	)
}

func (s Sample) percentile(index int) *Millis {
	if s.Ranked == nil {
		return nil
	}
	return s.Ranked.values()[index]
}

// differenceColumns are filled in the second target's rows.
func (r *Report) differenceColumns() (columns []column) {
	if len(r.Targets) != 2 {
		return nil
	}
	for p, name := range rankedNames {
		columns = append(columns, column{"added_" + name + "_ms", func(t, i int) string {
			first := r.Targets[0].Series
			if t == 0 || i >= len(first) {
				return ""
			}
			return optionalCell(less(first[i].percentile(p), r.Targets[t].Series[i].percentile(p)))
		}})
	}
	return columns
}

func (r *Report) generatorColumns() []column {
	of := func(name string, value func(GeneratorSample) float64) column {
		return column{name, func(_, i int) string {
			if i >= len(r.Generator.Series) {
				return ""
			}
			return units.Exact(value(r.Generator.Series[i]))
		}}
	}
	return []column{
		of("knee_cpu_cores", func(s GeneratorSample) float64 { return s.CPU }),
		of("knee_memory_bytes", func(s GeneratorSample) float64 { return float64(s.Memory) }),
	}
}

// targetColumns are the counters and watched figures, which differ between targets.
func (r *Report) targetColumns() (columns []column) {
	add := func(name string, cell func(TargetReport, int) string) {
		if !slices.ContainsFunc(columns, func(c column) bool { return c.name == name }) {
			columns = append(columns, column{name, func(t, i int) string { return cell(r.Targets[t], i) }})
		}
	}
	for _, target := range r.Targets {
		for _, name := range slices.Sorted(maps.Keys(target.Counters)) {
			add(name, func(t TargetReport, i int) string {
				if count, has := t.Series[i].Counters[name]; has {
					return strconv.FormatInt(count, 10)
				}
				return ""
			})
		}
		for _, figure := range target.Watched {
			add(figure.Source+" "+figure.Name, func(t TargetReport, i int) string {
				for _, w := range t.Watched {
					if w.Source == figure.Source && w.Name == figure.Name && i < len(w.Values) {
						return optionalCell(w.Values[i])
					}
				}
				return ""
			})
		}
	}
	return columns
}

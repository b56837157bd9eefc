package search

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/units"
)

// ParseObjective reads terms such as "p99<20ms,errors<0.1%,checkout:p99<1s". Unless
// it says otherwise, an objective includes errors<1%.
func ParseObjective(text string) (Objective, error) {
	var objective Objective
	for part := range strings.SplitSeq(text, ",") {
		t, err := parseTerm(part)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", strings.TrimSpace(part), err)
		}
		objective = append(objective, t)
	}
	return objective.withErrorLimit(), nil
}

func parseTerm(text string) (term, error) {
	var operation string
	if at := strings.LastIndex(text, ":"); at >= 0 {
		operation, text = strings.TrimSpace(text[:at]), text[at+1:]
	}
	text = strings.Join(strings.Fields(text), "")
	at := strings.IndexAny(text, "<>=")
	if at < 0 {
		return term{}, errors.New("write a figure, a sign and a limit, in quotes so that the shell leaves them alone: 'p99<20ms'")
	}
	t, err := parseMetric(strings.ToLower(text[:at]))
	if err != nil {
		return term{}, err
	}
	if t.Operation = operation; operation != "" && t.Metric == droppedShare {
		return term{}, errors.New("connections belong to no operation: leave the name out")
	}
	limit, inclusive := strings.CutPrefix(text[at+1:], "=")
	if t.Limit, err = t.parseLimit(limit); err != nil {
		return term{}, err
	}
	sign, none := byte('<'), t.Limit == 0 && t.Metric.isShare()
	if t.Metric == throughput {
		sign = '>'
	}
	if text[at] != sign && (text[at] != '=' || !none) {
		return term{}, fmt.Errorf("write %s%c%s", text[:at], sign, limit)
	}
	t.Inclusive = inclusive || none
	return t, nil
}

func parseMetric(name string) (term, error) {
	switch m := metric(name); m {
	case mean, errorShare, lostShare, droppedShare, throughput:
		return term{Metric: m}, nil
	case "max":
		return term{Metric: percentile, Percent: 100}, nil
	case "p999":
		name = "p99.9"
	}
	digits, ok := strings.CutPrefix(name, "p")
	percent, err := strconv.ParseFloat(digits, 64)
	if !ok || err != nil || !(percent > 0 && percent <= 100) {
		return term{}, errors.New("an objective can bound a percentile (p50, p99.9), mean, max, errors, lost, dropped or rate")
	}
	return term{Metric: percentile, Percent: percent}, nil
}

// parseLimit insists on a unit: nobody means p99<20 as seconds, or errors<1 as all of them.
func (t term) parseLimit(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	bare := err == nil
	switch {
	case t.Metric == throughput:
		return units.ParseRate(text)
	case t.Metric == droppedShare && strings.HasSuffix(text, "%"):
		percent, err := units.ParseNumber(strings.TrimSuffix(text, "%")) // may pass 100%, since a connection can be dropped again
		return percent / 100, err
	case t.Metric.isShare():
		if bare && number != 0 {
			return 0, errors.New("give the limit as a percentage, such as 1%")
		}
		return units.ParseShare(text)
	}
	if bare {
		return 0, errors.New("give the limit a unit, such as 20ms")
	}
	limit, err := units.ParseDuration(text)
	if err == nil && (limit <= 0 || limit.Hours() > 1) {
		err = errors.New("the limit must be above 0 and at most 1h")
	}
	return limit.Seconds(), err
}

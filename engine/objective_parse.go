package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/knee/knee/internal/units"
)

// ParseObjective reads terms such as "p99<20ms,errors<0.1%,rate>=5k". Unless it
// says otherwise, an objective includes errors<1%.
func ParseObjective(text string) (Objective, error) {
	var objective Objective
	for part := range strings.SplitSeq(text, ",") {
		term, err := parseTerm(strings.Join(strings.Fields(part), ""))
		if err != nil {
			return nil, fmt.Errorf("%q: %w", strings.TrimSpace(part), err)
		}
		objective = append(objective, term)
	}
	return objective.withErrorLimit(), nil
}

func parseTerm(text string) (Term, error) {
	at := strings.IndexAny(text, "<>=")
	if at < 0 {
		return Term{}, errors.New("write a figure, a sign and a limit, in quotes so that the shell leaves them alone: 'p99<20ms'")
	}
	term, err := parseMetric(strings.ToLower(text[:at]))
	if err != nil {
		return Term{}, err
	}
	limit, inclusive := strings.CutPrefix(text[at+1:], "=")
	if term.Limit, err = term.parseLimit(limit); err != nil {
		return Term{}, err
	}
	sign, none := byte('<'), term.Limit == 0 && (term.Metric == ErrorShare || term.Metric == LostShare)
	if term.Metric == Throughput {
		sign = '>'
	}
	if text[at] != sign && (text[at] != '=' || !none) {
		return Term{}, fmt.Errorf("write %s%c%s", text[:at], sign, limit)
	}
	term.Inclusive = inclusive || none
	return term, nil
}

func parseMetric(name string) (Term, error) {
	switch metric := Metric(name); metric {
	case Mean, ErrorShare, LostShare, Throughput:
		return Term{Metric: metric}, nil
	case "max":
		return Term{Metric: Percentile, Percent: 100}, nil
	case "p999":
		name = "p99.9"
	}
	digits, ok := strings.CutPrefix(name, "p")
	percent, err := strconv.ParseFloat(digits, 64)
	if !ok || err != nil || !(percent > 0 && percent <= 100) {
		return Term{}, errors.New("an objective can bound a percentile (p50, p99.9), mean, max, errors, lost or rate")
	}
	return Term{Metric: Percentile, Percent: percent}, nil
}

// parseLimit insists on a unit: nobody means p99<20 as seconds, or errors<1 as all of them.
func (t Term) parseLimit(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	bare := err == nil
	switch t.Metric {
	case Throughput:
		return units.ParseRate(text)
	case ErrorShare, LostShare:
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

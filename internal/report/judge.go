package report

import (
	"cmp"
	"math"
	"strings"

	"github.com/knee/knee/engine/stats/interval"
	"github.com/knee/knee/engine/units"
)

// NoTolerance makes Compare report differences without a pass or a fail.
const NoTolerance = -1

const (
	// leastErrorRise is the absolute rise in an error share that is always tolerated, however
	// large in relative terms.
	leastErrorRise = 0.001
	// leastOfInterest is the smallest relative change for which a longer run is suggested, if
	// no tolerance is given.
	leastOfInterest = 0.05
)

// A Verdict is what a comparison makes of one figure, or of them all.
type Verdict string

// The findings. Only a whole comparison is "different", since some figures may be better and others worse.
const better, worse, different, same, unknown Verdict = "better", "worse", "different", "no_measurable_difference", "unknown"

// The outcomes of the --max-regression gate.
const regression, undecided, passed Verdict = "regression", "undecided", "passed"

// A Change compares one figure of two runs or targets. A missing value or an infinite bound is null.
type Change struct {
	Kind             string       `json:"kind"`
	Name             string       `json:"name,omitempty"`
	Figure           string       `json:"figure"`
	Unit             string       `json:"unit"`
	A                *float64     `json:"a"`
	B                *float64     `json:"b"`
	Difference       *float64     `json:"difference"`
	Interval         *[2]*float64 `json:"interval"`
	Relative         *float64     `json:"relative,omitempty"`
	RelativeInterval *[2]*float64 `json:"relative_interval,omitempty"`
	Basis            string       `json:"basis"`
	Confidence       float64      `json:"confidence,omitempty"`
	Finding          Verdict      `json:"finding"`
	Gate             Verdict      `json:"gate,omitempty"`
	TimesLonger      float64      `json:"times_longer,omitempty"`
}

func finite(value float64) *float64 {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	return new(rounded(value))
}

func (m figureDiff) change(tolerance float64) Change {
	difference, ratio := m.estimate()
	c := Change{
		Kind: m.kind, Name: m.row, Figure: m.name, Unit: m.unit, A: finite(m.a), B: finite(m.b), Difference: finite(difference),
		Basis: m.basis, Finding: m.finding(), Gate: m.gate(tolerance), TimesLonger: m.longer(tolerance),
	}
	if m.count == nil {
		c.Relative = finite(ratio - 1)
	}
	if m.Known {
		c.Interval = &[2]*float64{finite(m.Difference.Low), finite(m.Difference.High)}
	}
	if m.Known && m.count == nil {
		c.RelativeInterval = &[2]*float64{finite(m.Ratio.Low - 1), finite(m.Ratio.High - 1)}
	}
	if m.Known && m.alpha > 0 {
		c.Confidence = rounded(1 - m.alpha)
	}
	return c
}

func (m figureDiff) finding() Verdict {
	switch {
	case !m.Known:
		return unknown
	case !m.Measurable():
		return same
	case m.b > m.a == m.higherBetter:
		return better
	}
	return worse
}

// loss returns how much worse B is, as the estimate and as the interval's worst end, and how much the
// tolerance allows. For shares these are differences; for other figures, logarithms of ratios.
func (m figureDiff) loss(tolerance float64) (estimate, worst, allowed float64) {
	switch {
	case m.count != nil:
		return m.b - m.a, m.Difference.High, max(leastErrorRise, m.a*tolerance)
	case m.bounded(): // only the loss that is certain can be a regression
		return -math.Log(m.ceiling / m.a), -math.Log(m.Ratio.Low), -math.Log(1 - tolerance)
	case m.higherBetter:
		return -math.Log(m.b / m.a), -math.Log(m.Ratio.Low), -math.Log(1 - tolerance)
	}
	return math.Log(m.b / m.a), math.Log(m.Ratio.High), math.Log(1 + tolerance)
}

func (m figureDiff) gate(tolerance float64) Verdict {
	switch estimate, worst, allowed := m.loss(tolerance); {
	case tolerance < 0 || !m.judged:
		return ""
	case m.Measurable() && estimate > allowed+1e-12:
		return regression
	case m.Known && worst <= allowed, m.count != nil && m.b == 0:
		return passed
	}
	return undecided
}

// longer returns how many times longer a run would settle an undecided figure. It is 0 if
// the figure is decided, or no practical run would settle it.
func (m figureDiff) longer(tolerance float64) float64 {
	if tolerance >= 0 && m.gate(tolerance) != undecided || tolerance < 0 && !m.open() {
		return 0
	}
	estimate, _, allowed := m.loss(max(tolerance, 0))
	switch {
	case !m.Known:
		return m.needs
	case tolerance < 0:
		return m.Longer(math.Abs(estimate))
	case estimate > allowed:
		return m.Longer(allowed)
	}
	return m.Longer(min(max(allowed-estimate, allowed/2), allowed))
}

// open reports whether a difference is large enough to matter, but still within the noise.
func (m figureDiff) open() bool {
	estimate, _, _ := m.loss(0)
	if m.count != nil {
		return !m.Measurable() && math.Abs(estimate) > leastErrorRise
	}
	return m.judged && !m.Measurable() && math.Abs(estimate) > leastOfInterest
}

func (m figureDiff) label() string { return strings.TrimSpace(m.row + " " + m.name) }

// amount formats a value in the measure's unit.
func (r *Report) amount(m figureDiff, value float64) string {
	switch {
	case math.IsNaN(value):
		return noFigure
	case math.IsInf(value, 0):
		return noReply
	case m.count != nil:
		return units.Percent(value)
	case m.unit == "ms":
		return Millis(value).String()
	case m.kind == "search":
		return r.searched(value)
	}
	return r.rate(value)
}

// gain formats a signed difference in the measure's unit, or in percentage points for a share.
func (r *Report) gain(m figureDiff, value float64) string {
	switch {
	case finite(value) == nil:
		return noFigure
	case m.count != nil:
		return points(value) + " pt"
	}
	return signed(value, r.amount(m, value))
}

func points(share float64) string { return signed(share, units.Number(100*share)) }

// percentChange writes a ratio as +4.2% or -35%. Rounding never takes it to the other side of 0.
func percentChange(ratio float64) string {
	percent := 100 * (ratio - 1)
	switch size := math.Abs(percent); {
	case finite(percent) == nil:
		return ""
	case size >= 10 && (percent > -99.5 || ratio == 0):
		percent = math.Round(percent)
	case size >= 0.05:
		percent = max(math.Round(10*percent)/10, -99.9)
	default:
		percent = 0
	}
	return signed(percent, units.Number(percent)+"%")
}

func (m figureDiff) relative() string {
	if m.count != nil {
		return ""
	}
	_, ratio := m.estimate()
	return percentChange(ratio)
}

// exact reports whether noise has no part in a change, as when one side had no successes.
func (m figureDiff) exact() bool { return m.Difference.Low == m.Difference.High }

// relativeRange writes the interval in percent, or in percentage points for a share.
func (m figureDiff) relativeRange() string {
	switch {
	case !m.Known, m.exact():
		return noFigure
	case m.count != nil:
		round := func(share float64) float64 { return math.Round(share*1e4) / 1e4 }
		return points(round(m.Difference.Low)) + " to " + points(round(m.Difference.High)) + " pt"
	}
	return rangeText(m.Ratio, percentChange)
}

func rangeText(r interval.Range, write func(float64) string) string {
	switch {
	case math.IsInf(r.Low, 1):
		return noFigure
	case math.IsInf(r.High, 1):
		return write(r.Low) + " or more"
	case math.IsInf(r.Low, -1):
		return write(r.High) + " or less"
	}
	return write(r.Low) + " to " + write(r.High)
}

// described writes "p99 +21% (+15% to +28%)".
func (r *Report) described(m figureDiff) string {
	change := m.relative()
	if change == "" {
		change = "from " + cmp.Or(m.bounds[0], r.amount(m, m.a)) + " to " + cmp.Or(m.bounds[1], r.amount(m, m.b))
	}
	if !m.Known || m.exact() {
		return m.label() + " " + change + inBrackets(m.lacks)
	}
	return m.label() + " " + change + inBrackets(m.relativeRange())
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func (m figureDiff) remark(tolerance float64) (string, tone) {
	switch gate, finding := m.gate(tolerance), m.finding(); {
	case gate == regression:
		return string(regression), bad
	case finding == unknown:
		return m.lacks, toneIf(gate == undecided, warning)
	case gate == undecided:
		return string(undecided), warning
	case finding == same && m.a == m.b && m.count != nil:
		return "", plain
	case finding == same:
		return "within noise", plain
	case finding == better:
		return string(better), good
	}
	return string(worse), toneIf(tolerance < 0, bad)
}

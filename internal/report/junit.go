package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
)

type junitSuites struct {
	XMLName xml.Name     `xml:"testsuites"`
	Name    string       `xml:"name,attr"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     string      `xml:"time,attr"`
	Started  string      `xml:"timestamp,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Problem *junitProblem `xml:",omitempty"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	XMLName xml.Name
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// How a case can end, as JUnit's elements are named.
const casePassed, caseFailed, caseBroken, caseSkipped = "", "failure", "error", "skipped"

func (r *Report) newSuite(name string) junitSuite {
	return junitSuite{Name: redact.Line(name), Time: fmt.Sprintf("%.3f", r.Seconds), Started: r.Started.UTC().Format("2006-01-02T15:04:05")}
}

func (s *junitSuite) add(name, ending, text string) {
	c := junitCase{Name: redact.Line(name), Class: s.Name, Output: redact.Clean(text)}
	if ending != casePassed {
		c.Problem, c.Output = &junitProblem{xml.Name{Local: ending}, c.Output, c.Output}, ""
	}
	switch s.Tests, s.Cases = s.Tests+1, append(s.Cases, c); ending {
	case caseFailed:
		s.Failures++
	case caseBroken:
		s.Errors++
	case caseSkipped:
		s.Skipped++
	}
}

func writeSuites(w io.Writer, suites []junitSuite) error {
	document, err := xml.MarshalIndent(junitSuites{Name: "knee", Suites: suites}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, document)
	}
	return err
}

func (r *Report) writeJUnit(w io.Writer) error {
	if len(r.Cells) == 0 {
		return writeSuites(w, r.suites("", caseFailed))
	}
	missed := caseFailed
	if !r.Table().Missed() { // like a sweep, a table passes if one of its cells does
		missed = caseSkipped
	}
	var suites []junitSuite
	for _, cell := range r.Cells {
		if len(cell.Runs) == 0 {
			suite := r.newSuite(cmp.Or(valuesOf(cell), "knee"))
			suite.add("run", caseSkipped, "The table was stopped before this run had finished.")
			suites = append(suites, suite)
		}
		for i, run := range cell.Runs {
			repeat := ""
			if len(cell.Runs) > 1 {
				repeat = fmt.Sprint("repeat ", i+1)
			}
			suites = append(suites, run.suites(listed(valuesOf(cell), repeat), missed)...)
		}
	}
	return writeSuites(w, suites)
}

// suites returns a suite per target, with a case for the run and one for each term of the
// objective. missed is the result to give a term that was not met.
func (r *Report) suites(place, missed string) (suites []junitSuite) {
	targets := r.Targets
	if len(targets) == 0 {
		targets = []TargetReport{{Label: "knee"}}
	}
	for i, t := range targets {
		suite := r.newSuite(listed(r.about(i, cmp.Or(t.URL, t.Label)), place))
		if len(targets) == 1 {
			suite = r.newSuite(listed(cmp.Or(t.Label, t.URL), place))
		}
		switch {
		case r.Failure != "":
			suite.add("run", caseBroken, r.Failure)
		case !t.succeeded() && !r.Interrupted:
			suite.add("run", caseBroken, "no request succeeded"+inBrackets(t.mainCause()))
		case r.Interrupted:
			suite.add("run", caseSkipped, "The run was interrupted after "+span(r.Seconds)+".")
		default:
			suite.add("run", casePassed, r.headlineOf(t))
		}
		for _, check := range r.checksOf(t) {
			suite.add(check.Term, map[search.Outcome]string{search.Fail: missed, search.Undecided: caseSkipped}[check.Outcome], check.Actual)
		}
		suites = append(suites, suite)
	}
	return suites
}

// checksOf judges each term as the exit status does. A search and a sweep overload on
// purpose, so their terms are held against the best load and not the whole run.
func (r *Report) checksOf(t TargetReport) (checks []search.Check) {
	if r.endedBeforeObjective() {
		return []search.Check{{Term: "capacity", Actual: r.Search.Text, Outcome: search.Fail}}
	}
	searched := r.Search != nil && (len(r.Search.Trials) > 0 || r.Search.Derived || r.Settings.Find)
	if r.Objective == nil || !searched && (!r.Sweep || !t.Missed && r.bestOfSweep(t) == nil) {
		return t.Checks
	}
	held, missed, text := false, t.Missed, "No step met the objective."
	if best := r.bestOfSweep(t); searched {
		held, missed, text = r.Search.Capacity > 0, r.Objective.Missed, r.Search.Text
	} else if best != nil {
		held, text = true, "The best step was "+r.describeBest(t, *best)+"."
	}
	for term := range strings.SplitSeq(r.Objective.Text, ",") {
		outcome := search.Pass
		switch {
		case missed && (!held || strings.Contains(term, "rate>")):
			outcome = search.Fail
		case !held:
			outcome = search.Undecided
		}
		checks = append(checks, search.Check{Term: term, Actual: text, Outcome: outcome})
	}
	return checks
}

// endedBeforeObjective reports a knee find that ran out before it had derived an objective, and so has no answer.
func (r *Report) endedBeforeObjective() bool {
	return r.Settings.Find && r.Search != nil && r.Objective == nil && !r.Interrupted
}

// writeJUnit writes a case for each figure that the gate judges.
func (c *Comparison) writeJUnit(w io.Writer) error {
	var suites []junitSuite
	for _, s := range c.Sections {
		suite := s.b[0].newSuite(listed(s.Run+" against A", s.place))
		for _, m := range s.decisive() {
			suite.add(m.label(), map[Verdict]string{regression: caseFailed, undecided: caseSkipped}[m.gate(c.tolerance)], s.b[0].described(m))
		}
		suites = append(suites, suite)
	}
	if c.missing != nil || c.incomplete {
		suite := c.Runs[0].shown.newSuite("runs")
		for _, text := range c.missing {
			suite.add(text, caseFailed, text)
		}
		if c.incomplete {
			suite.add("all of A is judged", caseSkipped, strings.Join(c.Cautions, " "))
		}
		suites = append(suites, suite)
	}
	return writeSuites(w, suites)
}

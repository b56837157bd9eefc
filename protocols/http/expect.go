package http

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/protocols/template"
)

// An expectation says which replies are a success.
type expectation struct {
	statuses    statusSet
	body        []byte
	varyingBody *template.Template // in the place of body, if it has placeholders
	json        []jsonCheck
	badHeaders  []string
}

func (w *workload) newExpectation(s *settings) (expectation, error) {
	for _, name := range s.failOnHeader {
		if !httpguts.ValidHeaderFieldName(name) {
			return expectation{}, errors.New("--fail-on-header: give a header's name alone, such as X-Error")
		}
	}
	e := expectation{statuses: s.statuses, body: []byte(s.expectBody), badHeaders: s.failOnHeader}
	for _, text := range s.expectJSON {
		check, err := w.compileJSONCheck(text)
		if err != nil {
			return e, fmt.Errorf("--expect-json: %w", err)
		}
		e.json = append(e.json, check)
	}
	if w.script == nil {
		return e, nil
	}
	body, err := w.placeholders.Compile(s.expectBody, template.Raw)
	if err != nil {
		return e, fmt.Errorf("--expect-body: %w", err)
	}
	if text, constant := body.Constant(); constant {
		e.body = []byte(text)
	} else {
		e.varyingBody = &body
	}
	return e, nil
}

// A statusSet is a list of ranges. The empty one stands for all statuses below 400.
type statusSet []statusRange

type statusRange struct{ low, high int }

func (s statusSet) has(status int) bool {
	if len(s) == 0 {
		return status < 400
	}
	return slices.ContainsFunc(s, func(r statusRange) bool { return r.low <= status && status <= r.high })
}

func (s statusSet) hasRedirect() bool {
	return slices.ContainsFunc(s, func(r statusRange) bool { return r.low <= 308 && r.high >= 301 && r != statusRange{304, 304} })
}

func parseStatuses(list string) (statusSet, error) {
	var set statusSet
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		from, to, isRange := strings.Cut(strings.Replace(strings.ToLower(item), "..", "-", 1), "-")
		if !isRange {
			to = from
		}
		low, _ := strconv.Atoi(strings.Replace(from, "xx", "00", 1))
		high, _ := strconv.Atoi(strings.Replace(to, "xx", "99", 1))
		if low < 200 || high < low || high > 999 {
			return nil, fmt.Errorf("%.20q is not a final status: give a list such as 200,3xx,400-404", item)
		}
		set = append(set, statusRange{low, high})
	}
	return set, nil
}

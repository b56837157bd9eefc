package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/presets/plan"
)

// A locustfile is one user class whose tasks are each one fixed request. Any
// other Python is not guessed at.
type locustfile struct {
	host   string
	pacing []plan.Setting
	tasks  []locustTask

	hasClass bool
}

type locustTask struct {
	function           string
	weight             float64
	method, path, json string
}

const (
	pythonString = `(?:"([^"\\]*)"|'([^'\\]*)')`
	pythonNumber = `\s*(\d+(?:\.\d+)?)\s*`
)

// locustLines are the statements that are understood. read returns false for one that is out of place.
var locustLines = []struct {
	form *lazyregexp.Regexp
	read func(f *locustfile, match []string) bool
}{
	{statement(`|from locust import [\w, ]+|import (?:time|random|json|os)|\s*"""[^"]*"""`), func(*locustfile, []string) bool { return true }},
	{statement(`class \w+\((?:Fast)?HttpUser\):`), func(f *locustfile, _ []string) bool {
		first := !f.hasClass
		f.hasClass = true
		return first
	}},
	{statement(`\s+host\s*=\s*` + pythonString), func(f *locustfile, m []string) bool {
		f.host = m[1] + m[2]
		return true
	}},
	{statement(`\s+wait_time\s*=\s*between\(` + pythonNumber + `,` + pythonNumber + `\)`), func(f *locustfile, m []string) bool {
		f.pacing = []plan.Setting{{Name: "think", Value: m[1] + "s.." + m[2] + "s"}}
		return true
	}},
	{statement(`\s+wait_time\s*=\s*constant(|_pacing|_throughput)\(` + pythonNumber + `\)`), (*locustfile).readConstantWait},
	{statement(`\s+@task(?:\(([1-9]\d*)\))?`), func(f *locustfile, m []string) bool {
		weight, _ := strconv.ParseFloat(m[1], 64)
		f.tasks = append(f.tasks, locustTask{weight: max(weight, 1)})
		return true
	}},
	{statement(`\s+def (\w+)\(self\):`), func(f *locustfile, m []string) bool {
		task := f.lastTask()
		if task == nil || task.function != "" {
			return false
		}
		task.function = m[1]
		return true
	}},
	{
		statement(`\s+self\.client\.(get|head|post|put|patch|delete|options)\(` + pythonString + `(?:,\s*json=(\{.*\}|\[.*\]))?(?:,\s*name=` + pythonString + `)?\)`),
		(*locustfile).readRequest,
	},
}

func statement(form string) *lazyregexp.Regexp {
	return lazyregexp.New(`^(?:` + form + `)\s*(?:#.*)?$`)
}

func readLocustfile(text string) (*locustfile, error) {
	f := new(locustfile)
	for i, line := range strings.Split(text, "\n") {
		if !f.readLine(strings.TrimRight(line, "\r")) {
			return nil, fmt.Errorf("line %d is more than one user class with one fixed request in each task", i+1)
		}
	}
	if task := f.lastTask(); task == nil || task.method == "" {
		return nil, errors.New("it has no task that makes a request")
	}
	return f, nil
}

func (f *locustfile) readLine(line string) bool {
	for _, known := range locustLines {
		if match := known.form.FindStringSubmatch(line); match != nil {
			return known.read(f, match)
		}
	}
	return false
}

func (f *locustfile) lastTask() *locustTask {
	if len(f.tasks) == 0 {
		return nil
	}
	return &f.tasks[len(f.tasks)-1]
}

func (f *locustfile) readConstantWait(m []string) bool {
	number, _ := strconv.ParseFloat(m[2], 64)
	switch {
	case number == 0:
		return m[1] != "_throughput"
	case m[1] == "":
		f.pacing = []plan.Setting{{Name: "think", Value: m[2] + "s"}}
	case m[1] == "_pacing":
		f.pacing = []plan.Setting{{Name: "interval", Value: m[2] + "s"}}
	default:
		f.pacing = []plan.Setting{{Name: "interval", Value: strconv.FormatFloat(1/number, 'f', 6, 64) + "s"}}
	}
	return true
}

func (f *locustfile) readRequest(m []string) bool {
	task := f.lastTask()
	if task == nil || task.method != "" {
		return false
	}
	task.method, task.path, task.json = strings.ToUpper(m[1]), m[2]+m[3], m[4]
	return strings.HasPrefix(task.path, "/") && (task.json == "" || json.Valid([]byte(task.json)))
}

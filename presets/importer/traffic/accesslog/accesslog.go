// Package accesslog makes a weighted mix of a web server's access logs.
package accesslog

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
)

const (
	maxLine = 1 << 20
	maxURL  = 16 << 10
	// A longer log is sampled uniformly. A million URLs are enough not to raise a cache's hit ratio.
	maxKept      = 1_000_000
	maxKeptBytes = 200 << 20
)

// A reader gathers the lines of logs, in memory that does not grow with their number.
type reader struct {
	traffic.Options
	traffic.Result
	parser

	lines, unread, junk int
	firstUnread         string
	methods, refusals   traffic.Counts
	hosts               map[string]*history
	all                 history

	kept   []entry
	wanted int
	random *rand.Rand
}

// Import reads logs as one, such as a log and its rotations.
func Import(files []traffic.File, options traffic.Options) (traffic.Result, error) {
	r := &reader{
		Options: options, methods: traffic.Counts{}, refusals: traffic.Counts{},
		hosts: map[string]*history{}, random: rand.New(rand.NewPCG(1, 1)),
	}
	for _, file := range files {
		if err := r.read(file); err != nil {
			return traffic.Result{}, err
		}
	}
	if r.lines == 0 {
		return traffic.Result{}, errors.New(files[0].Name + " is empty")
	}
	mine := r.chooseHosts()
	r.noteLeftOut()
	if mine.requests == 0 {
		return traffic.Result{}, errors.New(strings.Join(append([]string{"no request is left to send"}, r.Notes...), "; "))
	}
	r.noteRates(mine)
	err := r.makeMix(files[0].Name, mine.requests)
	return r.Result, err
}

func (r *reader) read(file traffic.File) error {
	text, err := file.Text()
	if err != nil {
		return err
	}
	lines, number, read, firstUnread := bufio.NewScanner(text), 0, 0, 0
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	for unread := 0; lines.Scan(); {
		number++
		// A log that was truncated while it was open begins with NULs.
		line := strings.Trim(lines.Text(), " \t\r\x00\x1a\ufeff")
		if line == "" || line[0] == '#' {
			continue
		}
		if e, ok := r.parse(line); ok {
			r.add(e)
			read++
			continue
		}
		r.unread, unread, firstUnread = r.unread+1, unread+1, cmp.Or(firstUnread, number)
		if r.firstUnread == "" {
			r.firstUnread = fmt.Sprintf("%s line %d", file.Name, number)
		}
		if read == 0 && unread == 1000 {
			break
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s line %d is longer than %s: a log has one request on each line", file.Name, number+1, units.Bytes(maxLine))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s is cut short at line %d: copy it again, or import what zcat can unpack of it", file.Name, max(number, 1))
	case err != nil:
		return fmt.Errorf("%s line %d: %w", file.Name, number+1, err)
	case read == 0 && firstUnread > 0:
		return fmt.Errorf(`%s line %d is not in the common or combined format, with [time] "GET /path" and a status, nor JSON with a request`, file.Name, firstUnread)
	}
	return nil
}

// scanLines also ends a line at a carriage return alone.
func scanLines(data []byte, atEnd bool) (int, []byte, error) {
	advance, line, err := bufio.ScanLines(data, atEnd)
	if line == nil && len(data) > 0 {
		line = data[:len(data)-1] // the last may begin a CRLF
	}
	if at := bytes.IndexByte(line, '\r'); at >= 0 {
		return at + 1, line[:at], nil
	} else if advance == 0 {
		return 0, nil, err
	}
	return advance, line, err
}

func (r *reader) add(e entry) {
	if r.lines++; e.method == "" || len(e.resource) > maxURL {
		r.junk++
		return
	}
	r.all.add(e.second)
	switch {
	case !r.Wants(e.method, http.MethodGet, http.MethodHead):
		r.methods[e.method]++
	case refused(e.status):
		r.refusals[strconv.Itoa(e.status)]++
	default:
		if r.hosts[e.host] == nil {
			r.hosts[strings.Clone(e.host)] = new(history)
		}
		r.hosts[e.host].add(e.second)
		r.keep(e)
	}
}

// refused reports a status that a replay would count as an error even on an idle server. 408, 429, 499 and
// 5xx are kept: they may come from overload, and those requests are part of the demand.
func refused(status int) bool {
	const clientLeft = 499
	return status == http.StatusSwitchingProtocols ||
		status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests && status != clientLeft
}

// keep adds a request to the sample, by reservoir sampling.
func (r *reader) keep(e entry) {
	if r.Hosts != nil && e.host != "" && !r.WantsHost(e.host) {
		return
	}
	at := r.wanted
	if r.wanted++; at < maxKept {
		r.kept = append(r.kept, entry{})
	} else if at = r.random.IntN(r.wanted); at >= maxKept {
		return
	}
	r.kept[at] = entry{host: strings.Clone(e.host), method: strings.Clone(e.method), resource: strings.Clone(e.resource)}
}

// chooseHosts keeps one site of a log that has several: the target's, or else the busiest.
func (r *reader) chooseHosts() (mine history) {
	others := traffic.Counts{}
	for host, h := range r.hosts {
		others[host] = h.requests
	}
	delete(others, "")
	target, _ := traffic.SplitURL(r.Target)
	if r.Hosts == nil && others[traffic.Hostname(target)] > 0 {
		r.Hosts = []string{traffic.Hostname(target)}
	} else if r.Hosts == nil && len(others) > 0 {
		r.Hosts = others.Names()[:1]
	}
	for host, h := range r.hosts {
		if host == "" || r.WantsHost(host) {
			mine.merge(h)
			delete(others, host)
		}
	}
	r.kept = slices.DeleteFunc(r.kept, func(e entry) bool { return others[e.host] > 0 })
	if len(others) > 0 {
		r.Note("left out %s to hosts other than %s, which --host chooses: %s", units.Plural(others.Total(), "request"), strings.Join(r.Hosts, ", "), others)
	}
	return mine
}

func (r *reader) noteLeftOut() {
	if r.unread > 0 {
		r.Note("left out %s of %s, which cannot be read as requests; the first is %s", units.Plural(r.unread, "line"), units.Count(r.lines+r.unread), r.firstUnread)
	}
	if r.junk > 0 {
		r.Note("left out %s where the client sent no valid request", units.Plural(r.junk, "line"))
	}
	if len(r.methods) > 0 {
		r.Note("left out %s with other methods, which --methods adds: %s", units.Plural(r.methods.Total(), "request"), r.methods)
	}
	if len(r.refusals) > 0 {
		r.Note("left out %s that the server refused or upgraded, by status: %s", units.Plural(r.refusals.Total(), "request"), r.refusals)
	}
}

func (r *reader) noteRates(mine history) {
	if mine.last == mine.first {
		r.Note("%s; the log has no times, or only one, so its rate is not known", units.Plural(mine.requests, "request"))
		return
	}
	r.Note("the mix has %s", mine)
	if r.all.requests > mine.requests {
		r.Note("the whole log has %s", r.all)
	}
	if _, peak := mine.busiest(); peak > 0 {
		r.Plan.Settings = append(r.Plan.Settings, traffic.Setting("busiest-minute", strconv.Itoa(peak)+"/m"))
	}
}

// A history counts requests by the minute of the clock.
type history struct {
	requests    int
	first, last int64
	minutes     map[int64]int
}

func (h *history) add(second int64) {
	if h.requests++; second != 0 {
		h.cover(second, second)
		h.minutes[second/60]++
	}
}

func (h *history) cover(first, last int64) {
	if h.minutes == nil {
		h.first, h.last, h.minutes = first, last, map[int64]int{}
	}
	h.first, h.last = min(h.first, first), max(h.last, last)
}

func (h *history) merge(other *history) {
	if h.requests += other.requests; other.minutes != nil {
		h.cover(other.first, other.last)
	}
	for minute, n := range other.minutes {
		h.minutes[minute] += n
	}
}

// busiest returns the busiest clock minute. It finds none if the log covers no whole
// minute, since a partial one would understate the peak.
func (h history) busiest() (minute int64, requests int) {
	if (h.first+59)/60 >= (h.last+1)/60 {
		return 0, 0
	}
	for at, n := range h.minutes {
		if n > requests || n == requests && at < minute {
			minute, requests = at, n
		}
	}
	return minute, requests
}

func (h history) String() string {
	span := time.Duration(h.last-h.first+1) * time.Second
	text := fmt.Sprintf("%s over %s: a mean of %s", units.Plural(h.requests, "request"), units.Duration(span), units.Rate(float64(h.requests)/span.Seconds()))
	minute, peak := h.busiest()
	if peak == 0 {
		return text + ", and no whole minute in which to find a peak"
	}
	return fmt.Sprintf("%s, and a peak of %s in the busiest minute, %s UTC", text, units.Rate(float64(peak)/60), time.Unix(60*minute, 0).UTC().Format("2006-01-02 15:04"))
}

package report

import (
	"math"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
)

// sayHeadroom gives a search's answer as a multiple of --busiest-minute.
func (r *Report) sayHeadroom(b *block) {
	given, _ := r.Settings.Get("busiest-minute")
	peak, err := units.ParseRate(given)
	held := r.Search.Capacity
	if r.Search.By != engine.Rate.String() {
		held = 0
		if i := slices.IndexFunc(r.Search.Trials, func(t Trial) bool { return t.Step == r.Search.Step }); i >= 0 {
			held = r.Search.Trials[i].Rate
		}
	}
	if err != nil || peak <= 0 || held <= 0 {
		return
	}
	bound := ""
	if r.Search.Verdict != string(search.Found) {
		bound = "at least "
	}
	// Rounded down, so that 0.996 does not read as enough.
	times, digits := held/peak, 10.0
	if times < 1 {
		digits = 100
	}
	b.say(toneIf(times < 1, warning), "Headroom", "%s%s times your busiest minute, which had %s", bound, units.Tidy(math.Floor(times*digits+1e-9)/digits), r.rate(peak))
}

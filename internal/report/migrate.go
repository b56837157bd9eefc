package report

import (
	"cmp"

	"github.com/knee/knee/engine/search"
)

// migrate fills in the fields that the first release did not write, from those that it did.
func (r *Report) migrate() {
	for _, c := range r.Cells {
		for _, run := range c.Runs {
			run.migrate()
		}
	}
	for i := range r.Agents {
		r.Agents[i].migrate()
	}
	for i := range r.Targets {
		t := &r.Targets[i]
		if t.Throughput == 0 && t.Requests.OK > 0 && t.CompletedRate < 0.99*t.Rate {
			t.Throughput = t.CompletedRate
		} else {
			t.migrate()
		}
		t.DeliveryRate = cmp.Or(t.DeliveryRate, t.estimatedDeliveryRate(t.Counters))
		for _, rows := range [][]Row{t.Operations, t.Statuses, t.Endpoints} {
			for j := range rows {
				rows[j].migrate()
			}
		}
		for j := range t.Steps {
			s := &t.Steps[j]
			if s.migrate(); s.Settled {
				s.DeliveryRate = cmp.Or(s.DeliveryRate, s.estimatedDeliveryRate(s.Counters))
			}
			if r.Search != nil && r.Search.Step == 0 {
				s.takeText(r.Search.Trials)
			}
		}
	}
	if r.Search == nil || r.Search.Step > 0 {
		return
	}
	for _, trial := range r.Search.Trials {
		if trial.Value == r.Search.Capacity && trial.Outcome == search.Pass {
			r.Search.Step = trial.Step
		}
	}
	t, _ := r.firstTarget()
	if found := r.foundStep(t); found != nil {
		r.Search.DeliveryRate = found.DeliveryRate
	}
}

// estimatedDeliveryRate is the throughput of sends times the deliveries of each, and so leaves out a backlog too.
func (f Figures) estimatedDeliveryRate(counters map[string]int64) float64 {
	return rounded(f.Throughput * float64(counters[received]) / float64(f.Requests.OK))
}

func (f *Figures) migrate() {
	if f.Throughput == 0 {
		f.Throughput = f.Rate
	}
}

func (s *Step) takeText(trials []Trial) {
	for _, trial := range trials {
		if trial.Step == s.ID && s.Text == "" && trial.Outcome == s.Outcome && s.Outcome == search.Fail {
			s.Text = trial.Text
		}
	}
}

package report

import "github.com/knee/knee/engine/search"

// migrate fills in the fields that the first release did not write, from those that it did.
func (r *Report) migrate() {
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
		for _, rows := range [][]Row{t.Operations, t.Statuses, t.Endpoints} {
			for j := range rows {
				rows[j].migrate()
			}
		}
		for j := range t.Steps {
			t.Steps[j].migrate()
			if r.Search != nil && r.Search.Step == 0 {
				t.Steps[j].takeText(r.Search.Trials)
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

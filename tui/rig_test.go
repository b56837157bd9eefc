package tui

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/tui/internal/draw"
)

const modelCapacity = 2000

// A model stands in for the engine: targets that take 10 ms, and longer as the
// rate nears their capacity. The second is 2 ms slower.
type model struct {
	mu      sync.Mutex
	began   time.Time
	now     engine.Snapshot
	random  *rand.Rand
	hanging bool
	// dress adds whatever else a test needs to a snapshot.
	dress func(*engine.Snapshot)
}

func newModel(targets int, load engine.Load) *model {
	m := &model{began: time.Now(), random: rand.New(rand.NewPCG(1, 2)), now: engine.Snapshot{RunSnapshot: engine.RunSnapshot{Phase: engine.Running}}}
	for i := range targets {
		m.now.Targets = append(m.now.Targets, engine.TargetSnapshot{URL: "http://127.0.0.1:8080/" + []string{"old", "new"}[i], Summary: "GET"})
	}
	_ = m.SetLoad(load)
	return m
}

func (m *model) SetLoad(load engine.Load) error {
	if err := load.Validate(0); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp()
	m.now.Load = load
	users, connections := int(load.Get(engine.Users)), int(load.Get(engine.Connections))
	for i := range m.now.Targets {
		t := &m.now.Targets[i]
		t.Actual = engine.Actual{Users: users, Connections: connections, InFlight: users / 2, MaxInFlight: users, Primaries: 1}
		t.Steps = append(t.Steps, engine.Step{
			ID: len(t.Steps) + 1, Load: load, Users: users, Connections: connections, Start: m.now.Measured,
			Settling: pick(load.Purpose == engine.Plain, time.Second/2, 0),
		})
	}
	return nil
}

func (m *model) catchUp() {
	const slice = 50 * time.Millisecond
	for m.now.Age+slice <= time.Since(m.began) {
		if m.now.Age += slice; m.now.Load.Paused {
			continue
		}
		m.now.Measured += slice
		for i := range m.now.Targets {
			t, gained := &m.now.Targets[i], m.serve(slice, time.Duration(i)*2*time.Millisecond)
			step := &t.Steps[len(t.Steps)-1]
			if step.Duration += slice; step.Duration > step.Settling {
				step.Settled.Add(gained)
			}
			step.Stats.Add(gained)
			t.Total.Add(gained)
			t.Measured, t.BytesSent, t.BytesReceived = m.now.Measured, 64*t.Total.Requests.Due, 1024*t.Total.Replies
		}
	}
}

func (m *model) serve(span, extra time.Duration) (gained stats.Stats) {
	rate := pick(m.now.Load.Rate > 0, m.now.Load.Rate, min(100*m.now.Load.Get(engine.Users), modelCapacity))
	gained.Requests.Due = int64(rate*m.now.Measured.Seconds()+1e-6) - int64(rate*(m.now.Measured-span).Seconds()+1e-6)
	if m.hanging {
		gained.Requests.TimedOut = gained.Requests.Due
		return gained
	}
	gained.Replies = min(gained.Requests.Due, int64(modelCapacity*span.Seconds()))
	gained.Requests.OK, gained.Requests.Failed = gained.Replies, gained.Requests.Due-gained.Replies
	use := min(rate/modelCapacity, 0.99)
	for range gained.Replies {
		gained.Latency.Record(10*time.Millisecond + extra + time.Duration(m.random.ExpFloat64()*use*use/(1-use)*1e6))
	}
	gained.Service = gained.Latency
	return gained
}

func (m *model) Snapshot() engine.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp()
	now := m.now
	now.Generator = stats.Generator{Cores: 4, CPU: now.Age / 5, Memory: 24 << 20, Goroutines: 17, Threads: 9, Files: 31, FileLimit: 1024}
	now.Targets = slices.Clone(now.Targets)
	for i := range now.Targets {
		t := &now.Targets[i]
		t.Total, t.Steps = t.Total.Clone(), slices.Clone(t.Steps)
		step := &t.Steps[len(t.Steps)-1]
		step.Stats, step.Settled = step.Stats.Clone(), step.Settled.Clone()
		t.Operations = []engine.Row{{Name: "GET /", Stats: t.Total}}
		if failed := t.Total.Requests.Failed; failed > 0 {
			t.Errors = []engine.Cause{{Text: "HTTP 503", Count: failed}}
		}
	}
	if m.dress != nil {
		m.dress(&now)
	}
	return now
}

func (m *model) Stop(context.Context) engine.Snapshot {
	m.change(func() { m.now.Phase = engine.Done })
	return m.Snapshot()
}

func (m *model) change(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp()
	apply()
}

// A scene says what a rig shows.
type scene struct {
	paired    bool
	rate      float64
	objective string
	config    session.Config
	options   Options
	dress     func(*engine.Snapshot)
}

// A rig is a dashboard on a real session, in simulated time.
type rig struct {
	*testing.T
	*dashboard
	model *model
}

func play(t *testing.T, s scene, test func(rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := newModel(pick(s.paired, 2, 1), engine.DefaultLoad().With(engine.Rate, s.rate))
		m.dress = s.dress
		if s.objective != "" {
			var err error
			if s.config.Objective, err = search.ParseObjective(s.objective); err != nil {
				t.Fatal(err)
			}
		}
		s.config.FindBy = engine.Rate
		run := session.Start(m, s.config)
		defer run.Stop(context.Background())
		r := rig{t, newDashboard(run, s.options, new(draw.Theme)), m}
		r.resize(80, 24)
		test(r)
	})
}

func (r rig) resize(width, height int) { r.Update(tea.WindowSizeMsg{Width: width, Height: height}) }

func (r rig) wait(seconds int) {
	for range seconds * int(time.Second/refreshEvery) {
		r.refreshOnce()
	}
}

func (r rig) refreshOnce() {
	time.Sleep(refreshEvery)
	synctest.Wait()
	r.Update(refreshMsg{})
}

// typed types text, in which a line break is Enter.
func (r rig) typed(text string) {
	for line := range strings.Lines(text) {
		letters, enter := strings.CutSuffix(line, "\n")
		if r.Update(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(letters)}); enter {
			r.keys(tea.KeyEnter)
		}
	}
}

func (r rig) keys(keys ...tea.KeyType) {
	for _, key := range keys {
		r.Update(tea.KeyMsg{Type: key})
	}
}

func (r rig) open(view string) {
	for range r.views() {
		if r.viewAt(0).name != view {
			r.keys(tea.KeyTab)
		}
	}
}

// shows reports whether the screen has text, whatever the spaces between its words.
func (r rig) shows(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.View()), " "), text)
}

func (r rig) expect(texts ...string) {
	r.Helper()
	for _, text := range texts {
		if !r.shows(text) {
			r.Errorf("the screen lacks %q:\n%s", text, r.View())
		}
	}
}

func (r rig) expectNo(texts ...string) {
	r.Helper()
	for _, text := range texts {
		if r.shows(text) {
			r.Errorf("the screen has %q:\n%s", text, r.View())
		}
	}
}

func (r rig) climb() {
	for _, rate := range []string{"500", "1k", "1.5k", "1.8k", "1.9k", "2.2k", "1.7k"} {
		r.typed("r" + rate + "\n")
		r.wait(8)
	}
}

// everything dresses a snapshot with all that any protocol, and a fleet, can add.
func everything(now *engine.Snapshot) {
	for i := range now.Targets {
		t := &now.Targets[i]
		var triple stats.Stats
		for range 3 {
			triple.Add(t.Total)
		}
		t.Endpoints = []engine.Row{{Name: "10.0.0.1:7000", Stats: t.Total}, {Name: "10.0.0.2:7000", Stats: triple}, {Name: "10.0.0.3:7000", Stats: t.Total}}
		t.Statuses = []engine.Row{{Name: "HTTP 200", Stats: t.Total}}
		t.Counters = []engine.Counter{{Name: "hits", Value: 3 * t.Total.Replies}, {Name: "misses", Value: t.Total.Replies}}
		t.Errors = append(t.Errors, engine.Cause{Text: "接続 \x1b[2J" + strings.Repeat("long ", 40), Count: 1})
		t.Connections.Connect.Record(300 * time.Microsecond)
		t.Connections.TLS.Record(4 * time.Millisecond)
		t.Spread = stats.RepliesPerConn{Connections: 10, Replies: 500, Min: 41, Max: 59}
		t.Readings = []stats.Reading{
			{Source: "pid:7", Name: "threads", Unit: stats.Count, Value: 30 + float64(i)*now.Age.Seconds()},
			{Source: "pid:7", Name: "memory", Unit: stats.Bytes, Value: 80 << 20, Gap: now.Age/time.Second%20 > 15},
		}
	}
	own := stats.Generator{Cores: 2, CPU: now.Age / 2, Memory: 30 << 20}
	now.Agents = []stats.Agent{{Name: "vm1", Total: now.Targets[0].Total, Generator: own}, {Name: "vm2", Lost: true, Silence: 12 * time.Second}}
}

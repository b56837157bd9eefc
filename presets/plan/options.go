package plan

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/protocols"
)

// A Group is options that help shows together.
type Group struct {
	Title   string
	Options []option.Option
	// Protocol is set if the options are a protocol's.
	Protocol bool
}

// Groups lists every option that a plan may set: the run's, then each protocol's.
// Several protocols may declare the same one. Each Set only checks its text.
func Groups() []Group {
	r := new(Built)
	groups := []Group{
		{Title: "Load", Options: r.loadOptions()},
		{Title: "Run", Options: r.runOptions()},
		{Title: "Objective and search", Options: r.searchOptions()},
		{Title: "Tables", Options: new(Table).options()},
		{Title: "Output", Options: r.outputOptions()},
		{Title: "Targets", Options: append(r.targetOptions(), new(TargetRun).options()...)},
	}
	for _, p := range protocols.All() {
		groups = append(groups, Group{Title: p.Name, Options: p.New().Options(), Protocol: true})
	}
	return groups
}

// Options lists every option once, as first declared, with the choices of all protocols merged.
// Do not use their Set: only a target's own protocol can check a value.
var Options = sync.OnceValue(func() []option.Option {
	var all []option.Option
	for _, group := range Groups() {
		for _, o := range group.Options {
			if i := slices.IndexFunc(all, func(seen option.Option) bool { return seen.Name == o.Name }); i < 0 {
				all = append(all, o)
			} else {
				all[i].Choices = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[i].Choices, o.Choices))))
			}
		}
	}
	return slices.Clip(all)
})

func (r *Built) options() []option.Option { return append(r.loadOptions(), r.sharedOptions()...) }

func (r *Built) sharedOptions() []option.Option {
	return slices.Concat(r.runOptions(), r.searchOptions(), new(Table).options(), r.outputOptions(), r.targetOptions())
}

// maxCount is far above what the engine accepts, so that the engine words the refusal.
const maxCount = math.MaxInt32

func (r *Built) loadOptions() []option.Option {
	load := &r.Engine.Load
	return []option.Option{
		{Name: "users", Short: "u", Arg: "N", Basic: true, Set: r.setUsers,
			Help: "independent actors, or a share of the connections such as 10% (default: follows connections)"},
		{Name: "spawn-rate", Short: "r", Arg: "RATE", Set: option.Rate(&load.SpawnRate),
			Help: "users and connections added or retired per second (default: at once)"},
		{Name: "connections", Short: "c", Arg: "N", Basic: true, Set: option.Count(&load.Connections, 0, maxCount),
			Help: "connections to the target (default: follows users, or 10)"},
		{Name: "pipeline", Short: "p", Arg: "N", Set: option.Count(&load.Pipeline, 1, maxCount),
			Help: "requests in flight on one connection (default: 1)"},
		{Name: "rate", Arg: "RATE", Basic: true, Set: option.Rate(&load.Rate),
			Help: "requests per second over all users, whatever the replies do: 500, 10k, 600/m"},
		{Name: "arrivals", Arg: "KIND", Default: "even", Choices: []string{"even", "poisson"},
			Set:  func(kind string) error { load.Poisson = kind == "poisson"; return nil },
			Help: "how requests are spaced under --rate"},
		{Name: "interval", Arg: "TIME", Set: option.Duration(&load.Interval),
			Help: "each user sends on this fixed beat"},
		{Name: "think", Arg: "TIME", Set: option.Range(&load.ThinkMin, &load.ThinkMax, units.ParseDuration),
			Help: "pause between a reply and the user's next request: 1s, 500ms..1s"},
		{Name: "ramp", Arg: "STAGE", Repeats: true, Set: r.addRamp,
			Help: "move a knob over time: rate=1k..50k/2m, pipeline=1,2,4,8/10s"},
		{Name: "max-rate", Arg: "RATE", Set: option.Rate(&r.Engine.MaxRate),
			Help: "a ceiling on requests per second that no run passes, closed loops included"},
		{Name: "max-users", Arg: "N", Set: option.Count(&r.Engine.MaxUsers, 1, 50e6),
			Help: "a ceiling on the users that a rate adds, and on a search by users or connections (default: 10k, or what the file limit allows)"},
	}
}

func (r *Built) runOptions() []option.Option {
	return []option.Option{
		{Name: "duration", Short: "d", Arg: "TIME", Basic: true, Set: r.setDuration,
			Help: "how long to measure; 0 is until stopped (default: until q on the dashboard or the end of a search, else 10s)"},
		{Name: "requests", Short: "n", Arg: "N", Set: option.Count(&r.Engine.Requests, 1, 1e15),
			Help: "stop after this many requests to each target"},
		{Name: "warmup", Arg: "TIME", Set: option.Duration(&r.Engine.Warmup),
			Help: "run this long before measuring"},
		{Name: "timeout", Arg: "TIME", Default: "10s", Set: option.Duration(&r.Engine.Timeout),
			Help: "how long a reply, or the wait for a connection, may take"},
		{Name: "threads", Arg: "N", Set: option.Count(&r.Engine.Threads, 1, maxCount),
			Help: "threads that make the load (default: up to one a core)"},
		{Name: "seed", Arg: "N", Set: r.setSeed,
			Help: "make the same random choices as another run with this seed"},
		{Name: "driver", Arg: "NAME", Hidden: true, Set: option.Parsed(&r.Engine.Driver, driver.Named),
			Help: "how sockets are served"},
	}
}

func (r *Built) searchOptions() []option.Option {
	return []option.Option{
		{Name: "slo", Arg: "OBJECTIVE", Basic: true, Set: option.Parsed(&r.Objective, search.ParseObjective),
			Help: "what the target must achieve, such as 'p99<20ms,errors<1%'; a miss is exit status 1"},
		{Name: "by", Arg: "KNOB", Default: "rate", Choices: []string{"rate", "users", "connections"}, Set: option.Parsed(&r.By, engine.ParseKnob),
			Help: "the knob that a search turns"},
		{Name: "from", Arg: "N", Set: option.Rate(&r.from),
			Help: "the first value that a search tries"},
		{Name: "busiest-minute", Arg: "RATE", Set: option.Rate(new(float64)),
			Help: "the rate of your real traffic at its peak, of which a search's answer is given as a multiple"},
	}
}

func (r *Built) outputOptions() []option.Option {
	return append([]option.Option{
		{Name: "per-minute", Set: option.Switch(&r.PerMinute), Help: "show rates per minute"},
	}, r.Output.options()...)
}

func (o *Output) options() []option.Option {
	return append([]option.Option{
		{Name: "headless", Set: option.Switch(&o.Headless), Help: "plain text instead of the dashboard"},
		{Name: "failure-samples", Set: option.Switch(&o.FailureSamples), Help: "keep samples of failed requests and their replies in the report's files"},
	}, o.Files.Options()...)
}

// Options binds the flags that ask for the files.
func (o *OutputFiles) Options() []option.Option {
	return []option.Option{
		{Name: "json", Arg: "FILE", Set: option.Text(&o.JSON), Help: "write the report; - is standard output"},
		{Name: "csv", Arg: "FILE", Set: option.Text(&o.CSV), Help: "write the time series, or the cells of a table"},
		{Name: "html", Arg: "FILE", Set: option.Text(&o.HTML), Help: "write the report as one page with charts"},
		{Name: "markdown", Arg: "FILE", Set: option.Text(&o.Markdown), Help: "write the summary as Markdown"},
		{Name: "junit", Arg: "FILE", Set: option.Text(&o.JUnit), Help: "write a JUnit case for each term of the objective"},
		{Name: "memtier-json", Arg: "FILE", Set: option.Text(&o.Memtier), Help: "write the headline figures as memtier_benchmark's JSON has them"},
		{Name: "fortio-json", Arg: "FILE", Set: option.Text(&o.Fortio), Help: "write the headline figures as Fortio's JSON has them"},
	}
}

// TakesList reports whether an option takes several values with commas between them.
func TakesList(name string) bool {
	return slices.ContainsFunc(Groups(), func(g Group) bool {
		o, _ := option.Find(g.Options, name)
		return o.Arg == "LIST" || o.Arg == "OBJECTIVE"
	})
}

// OfProtocol reports whether an option is a protocol's.
func OfProtocol(name string) bool {
	return slices.ContainsFunc(protocols.All(), func(p protocol.Protocol) bool { return declares(p, name) })
}

// IsOutput reports whether an option is one of Output's.
func IsOutput(name string) bool {
	_, ok := option.Find(new(Output).options(), name)
	return ok
}

// SharedOnly reports whether an option applies to the whole run even after --for. Load knobs are not
// included, so that one given after --for is refused rather than silently shared.
func SharedOnly(name string) bool {
	_, ok := option.Find(new(Built).sharedOptions(), name)
	return ok
}

func (r *Built) targetOptions() []option.Option {
	return []option.Option{
		{Name: "sequential", Set: option.Switch(&r.Sequential), Help: "load two targets in turn, for when they share a server"},
		{Name: "turn", Arg: "TIME", Default: "2s", Set: option.Duration(&r.Turn), Help: "how long each turn lasts; 0 gives each target one turn"},
	}
}

func (t *TargetRun) options() []option.Option {
	return []option.Option{
		{Name: "label", Arg: "TEXT", Set: option.Text(&t.Label), Help: "a name for the target on screen and in reports"},
		{Name: "watch", Arg: "SOURCE", Repeats: true, Routes: true, Set: t.addWatch,
			Help: "sample the target, to say why it bends: a process name, pid:123, ssh://HOST/NAME or a Prometheus URL"},
	}
}

func (t *TargetRun) addWatch(text string) error {
	source, err := watch.Parse(text)
	t.Watches = append(t.Watches, source)
	return err
}

// usesSSH reports whether a setting is a watch through ssh. Like --ssh it has no place in a
// preset, which must not be able to start programs.
func (s Setting) usesSSH() bool {
	return s.Name == "watch" && strings.HasPrefix(strings.ToLower(strings.TrimSpace(s.Value)), "ssh:")
}

func (r *Built) setUsers(text string) error {
	load := &r.Engine.Load
	if strings.Contains(text, ":") { // in curl, -u is USER:PASSWORD
		return errors.New("this is how many users, such as 50: for a login, use --basic-auth")
	}
	if !strings.HasSuffix(strings.TrimSpace(text), "%") {
		load.UserShare = 0
		return option.Count(&load.Users, 0, maxCount)(text)
	}
	share, err := units.ParseShare(text)
	load.Users, load.UserShare = engine.Auto, share
	if share == 0 {
		load.Users = 0
	}
	return err
}

// setDuration gives a hint for a value that looks like a body, since that is what -d means in curl.
func (r *Built) setDuration(text string) error {
	if strings.ContainsAny(text, "{[@=") {
		return errors.New("this is how long to run, such as 30s: for a request's body, use --body")
	}
	return option.Duration(&r.Engine.Duration)(text)
}

func (r *Built) addRamp(text string) error {
	stages, err := ramp.Parse(text)
	r.Ramp = append(r.Ramp, stages...)
	return err
}

func (r *Built) setSeed(text string) error {
	seed, err := units.ParseCount(text)
	r.Engine.Seed = uint64(seed)
	return err
}

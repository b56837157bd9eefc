package cli

import (
	"errors"
	"os"
	"runtime/pprof"

	"golang.org/x/term"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/presets/plan"
)

// localFlags concern this process rather than the run, so a plan does not hold them.
type localFlags struct {
	detach   bool
	onHangUp string // empty is the default, which depends on the run
	dryRun   bool
	profile  string
	fleet    fleetFlags
	metrics  metricsFlag
}

// The values of --on-hangup.
const hangUpContinue, hangUpPause, hangUpStop = "continue", "pause", "stop"

func (l *localFlags) mayDetach() bool {
	return l.detach || l.onHangUp == hangUpContinue || l.onHangUp == hangUpPause
}

func (l *localFlags) options() []option.Option {
	return []option.Option{
		{Name: "detach", Set: option.Switch(&l.detach), Help: "leave the run going without a terminal; see knee attach"},
		{Name: "on-hangup", Arg: "ACTION", Choices: []string{hangUpContinue, hangUpPause, hangUpStop}, Set: option.Text(&l.onHangUp),
			Help: "what the run does if its terminal goes (default: on the dashboard continue if it has an end and else pause; headless stop)"},
		l.metrics.option(),
		{Name: "dry-run", Hidden: true, Set: option.Switch(&l.dryRun), Help: "check the settings, and send nothing"},
		{Name: "cpu-profile", Arg: "FILE", Hidden: true, Set: option.Text(&l.profile), Help: "write a profile of knee itself"},
	}
}

// onTerminal reports whether someone can see and steer a dashboard.
func onTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
}

// fork moves a run that may detach to a child process. In the parent it returns once the
// child has ended or detached, with the error for the exit status.
func (l *localFlags) fork(p plan.Plan) (parent bool, err error) {
	if l.mayDetach() && !attach.Supported {
		return true, usageError(errors.New("a run cannot leave its terminal on this system: leave out --detach and --on-hangup"))
	}
	headless, _ := p.Get("headless")
	if l.dryRun || !l.mayDetach() && (headless == "true" || !onTerminal()) {
		return false, nil
	}
	status, parent := attach.Fork()
	return parent, exitWith(status)
}

func (l *localFlags) startProfile() (stop func(), err error) {
	if l.profile == "" {
		return func() {}, nil
	}
	file, err := os.Create(l.profile)
	if err != nil {
		return nil, err
	}
	return func() { pprof.StopCPUProfile(); _ = file.Close() }, pprof.StartCPUProfile(file)
}

package cli

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

func output(t *testing.T, args ...string) string {
	t.Helper()
	root, args, err := newRoot(args)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMistakesGetOneLineWithTheFix(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for line, want := range map[string]string{
		"dmeo":                                   "did you mean knee demo?",
		"spike":                                  "did you mean knee run --preset spike?",
		"help fnd":                               "did you mean knee find?",
		"presets shw":                            "did you mean knee presets show?",
		"presets show":                           "write knee presets show NAME",
		"presets spike":                          "did you mean knee presets show spike?",
		":80 -c 0 --headless":                    "give --connections 1 or more",
		`:80 -d {"key":"hunter1"}`:               "use --body",
		"run":                                    "no target",
		"example.com":                            "begin it with a scheme",
		":80 :80 :80":                            "one or two targets",
		":80 --conections 5":                     "did you mean --connections?",
		":80 --insecur":                          "did you mean --insecure?",
		":80 --qps 5":                            "did you mean --rate?",
		":80 -rate 5":                            "write --rate",
		":80 --insecure false":                   "write --insecure=false",
		":80 -Zhunter1":                          "unknown flag -Z",
		":80 --pasword=hunter1":                  "did you mean --password?",
		":80 -u":                                 "write --users N",
		":80 -u ten":                             `--users: "ten" is not a whole number`,
		":80 -u 1G":                              "users must be between 0 and 20,000,000",
		":80 -d -5":                              "is negative",
		":80 --slo p99":                          "--slo:",
		":80 --rate 5 --interval 1s":             "give only one of them",
		":80 --vary rate":                        "write NAME=A,B,C",
		":80 --vary conections=1,2":              "did you mean --connections?",
		":80 --vary c=1,000":                     "write a number without one",
		":80 --vary c=1,x":                       "in the cell connections=x",
		":80 --vary json=a,b":                    "cannot be varied",
		":80 --vary c=1,2 -d 0":                  "needs an end",
		":80 --vary c=1..99+1 --repeat 99":       "give fewer values",
		":80 --vary bearer=hunter1,hunter2 -u x": "--users",
		"http://localhost/hub --preset signalr-echo": "signalr+http://localhost/hub",
		"http://localhost/hub --hub-protocol json":   "signalr+http://",
		":6379 --vary preset=redis-get,redis-grid":   "differs from cell to cell",
		":6379 --vary preset=redis-grid,redis-get":   "differs from cell to cell",
		":80 --set a=1":                     "name the preset with --preset",
		":80 --preset spik":                 "did you mean spike?",
		":80 --preset spike --factr 2":      "did you mean --factor?",
		":80 :80 --for b -u 5":              "--users is for the whole run",
		":80 --detach --json -":             "has no standard output",
		"find :80 --ramp rate=1..9/1s":      "leave out --ramp",
		"demo redis://:hunter1@localhost":   "use knee run redis://",
		"http://me:hunter1@localhost:99999": "port",
	} {
		err := checkArgs(strings.Fields(line))
		if err == nil || statusOf(err) != statusUsage || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("knee %s: status %d, %v; want %q", line, statusOf(err), err, want)
		}
	}
}

func TestFlagsLieOverThePreset(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for line, want := range map[string]string{
		"--preset soak :80 --rate 5 -n 9":                           "--arrivals poisson --warmup 30s --slo 'p99<500ms,errors<0.1%' --rate 5 --requests 9",
		"--preset connection-sweep :80 --most 8 --set step=1s":      "--ramp connections=1..8x2/1s",
		":80 http://b/ -X PUT --for b -k -d 5 --for both --body -u": "http://b/ --method PUT --duration 5 --body -u --for b --insecure",
	} {
		cmd, args := new(cobra.Command), strings.Fields(line)
		flags := addPlanFlags(cmd)
		allowParameterFlags(cmd, args)
		if err := cmd.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		flags.setTargets(cmd.Flags().Args())
		p, err := flags.plan()
		if want = "knee run http://localhost:80 " + want; err != nil || p.CommandLine() != want {
			t.Errorf("%s: %v\ngot  %s\nwant %s", line, err, p.CommandLine(), want)
		}
	}
}

func TestHelpStartsWithExamplesAndIsGrouped(t *testing.T) {
	help, at := output(t, "run", "--help"), 0
	for _, part := range []string{"Examples:", "Load:", "--users N", "Output:", "Connecting:", "--cacert", "HTTP:", "--ratio"} {
		next := strings.Index(help[at:], part)
		if next < 0 {
			t.Fatalf("%q is missing or out of order in:\n%s", part, help)
		}
		at += next
	}
	if strings.Contains(help, "--driver") || strings.Count(help, "--cacert FILE") != 1 {
		t.Errorf("a flag is listed that should not be:\n%s", help)
	}
}

func TestCompletion(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for line, want := range map[string]string{
		"demo sp": "spike\t", "--preset so": "soak\t", "presets show smo": "smoke\t", "find --arrivals p": "poisson", ":80 --conn": "--connections\t",
		"ctl set users=5 sp": "spawn-rate=",
	} {
		if got := output(t, strings.Fields(cobra.ShellCompRequestCmd+" "+line)...); !strings.Contains(got, want) {
			t.Errorf("%s completes to %q", line, got)
		}
	}
}

func TestARunThatFailsAtItsStartHasNoSummary(t *testing.T) {
	answered := make([]session.TargetState, 2)
	answered[0].Total.Requests = stats.Requests{Due: 1, OK: 1}
	for _, c := range []struct {
		last session.State
		want bool
	}{
		{session.State{}, true},
		{session.State{Snapshot: engine.RunSnapshot{Failure: "refused", Measured: 100 * time.Millisecond}, Targets: answered}, false},
		{session.State{Snapshot: engine.RunSnapshot{Failure: "timed out", Measured: 5 * time.Second}, Targets: answered[1:]}, false},
		{session.State{Snapshot: engine.RunSnapshot{Failure: "refused in the second turn", Measured: time.Minute}, Targets: answered}, true},
	} {
		if got := needsSummary(c.last); got != c.want {
			t.Errorf("%q after %v: %v", c.last.Snapshot.Failure, c.last.Snapshot.Measured, got)
		}
	}
}

func TestAMissedObjectiveDoesNotHideAFailure(t *testing.T) {
	missed, failed := exitWith(statusMissed), errors.New("the run failed")
	if got := statusOf(errors.Join(errors.Join(missed), failed)); got != statusFailed || statusOf(errors.Join(missed, missed)) != statusMissed {
		t.Errorf("the status is %d", got)
	}
}

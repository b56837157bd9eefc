//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

var (
	exampleFile  = regexp.MustCompile("(?s)as\\s`([\\w.-]+)`:\n\n```\\w+\n(.*?)```")
	exampleBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	exampleLine  = regexp.MustCompile(`(?m)^knee (.*?)(?: +# .*)?$`)
	exampleHost  = regexp.MustCompile(`://([^/?'"\s]*)`)
	namedFile    = regexp.MustCompile(`(--(?:json|csv|html|markdown|junit) |> )?([\w-]+\.(?:yaml|json|csv|har|log|jpg))\b`)
	// These reach something besides their target, or leave something running.
	reachesFurther = regexp.MustCompile(`^(serve|attach|ctl|agent)|--(ssh|nats|proxy|resolve|metrics|detach|preset dapr)`)
	makesNoLoad    = regexp.MustCompile(`^(presets|report|compare|doctor -c \S+$|import \w)`)
	hasNoLength    = regexp.MustCompile(`^(find|import --run) `)
	firstFigures   = regexp.MustCompile(`(?m)^ +\d+s .*(p99 \d|events [1-9])`)
	yamlComment    = regexp.MustCompile(`(?m)^#.*`)
)

// The manual's examples on localhost are for knee serve. Each is run by a shell, in its
// page's order, and cut short. internal/cli parses the others, and those of the help.
func TestTheManualsExamplesRun(t *testing.T) {
	t.Parallel()
	web, grpc, redis := testrig.Port(t), testrig.Port(t), testrig.Port(t)
	testrig.NewKnee(t).Start("serve", "--port", strconv.Itoa(web), "--grpc-port", strconv.Itoa(grpc), "--redis-port", strconv.Itoa(redis)).WaitOutput("Serving until")
	served := []string{testrig.Addr(web), testrig.Addr(grpc), testrig.Addr(redis)}
	local := strings.NewReplacer("localhost:8080", served[0], "localhost:50051", served[1], "redis://localhost", "redis://"+served[2], "\\\n", "")

	pages, _ := filepath.Glob(filepath.Join(testrig.Root(t), "docs", "*.md"))
	var ran atomic.Int64
	var group sync.WaitGroup // the examples mostly wait, so more run at once than t.Parallel allows
	for _, path := range append(pages, filepath.Join(testrig.Root(t), "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
		}
		page, _, _ := strings.Cut(local.Replace(string(text)), "<!-- The rest is written by")
		group.Go(func() {
			t.Run(filepath.Base(path), func(t *testing.T) {
				knee := testrig.NewKnee(t)
				saveExampleFiles(t, knee, page)
				for _, block := range exampleBlock.FindAllStringSubmatch(page, -1) {
					for _, line := range exampleLine.FindAllStringSubmatch(block[1], -1) {
						if canRun(line[1], knee.Dir, served) {
							runExample(t, knee, line[1])
							ran.Add(1)
						}
					}
				}
			})
		})
	}
	if group.Wait(); ran.Load() < 45 {
		t.Errorf("only %d examples ran", ran.Load())
	}
}

// saveExampleFiles saves the files that a page names, and checks those that are presets.
func saveExampleFiles(t *testing.T, knee *testrig.Knee, page string) {
	for _, file := range exampleFile.FindAllStringSubmatch(page, -1) {
		testrig.WriteIn(t, knee.Dir, file[1], file[2])
		if filepath.Ext(file[1]) == ".yaml" {
			knee.OK("run", "--preset", file[1], "--dry-run")
		}
	}
}

// canRun reports whether an example has its files, and reaches only the served addresses.
func canRun(args, dir string, served []string) bool {
	text := args
	for _, file := range namedFile.FindAllStringSubmatch(args, -1) {
		if written := file[1] != ""; !written {
			content, err := os.ReadFile(filepath.Join(dir, file[2]))
			if err != nil {
				return false
			}
			text += " " + yamlComment.ReplaceAllString(string(content), "")
		}
	}
	if makesNoLoad.MatchString(args) || strings.HasPrefix(args, "demo") {
		return true
	}
	hosts := exampleHost.FindAllStringSubmatch(text, -1)
	elsewhere := func(host []string) bool { return !slices.Contains(served, host[1]) }
	return len(hosts) > 0 && !slices.ContainsFunc(hosts, elsewhere) && !reachesFurther.MatchString(args)
}

func runExample(t *testing.T, knee *testrig.Knee, args string) {
	t.Log("knee", args)
	isRun := !makesNoLoad.MatchString(args) && !strings.HasPrefix(args, "try") && !strings.HasPrefix(args, "doctor")
	switch { // a count, since on a busy machine a short time may pass without a request
	case !isRun || hasNoLength.MatchString(args):
	case strings.Contains(args, "--interval"):
		args += " -n 2"
	default:
		args += " -n 10"
	}
	example := testrig.Start(t, knee.Shell(`exec "$@" `+args))
	if hasNoLength.MatchString(args) {
		example.Until("the first figures", func() bool { return firstFigures.MatchString(example.Stderr()) })
		example.Signal(os.Interrupt)
	}
	// But for knee try, status 1 is a verdict on this machine's speed or size.
	if status := example.Wait(); status > 1 || status != 0 && strings.HasPrefix(args, "try") {
		t.Fatalf("status %d\n%s", status, example.Output())
	}
	if !isRun {
		return
	}
	for _, target := range reportIn(t, knee.OK("report", "--json", "-")).Targets {
		if target.Requests.OK == 0 || target.Requests.Failed > 0 {
			t.Errorf("%+v\n%s", target.Requests, example.Output())
		}
	}
}

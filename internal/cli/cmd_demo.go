package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/template"
)

// defaultDemoTarget is the target of a demo that names none.
const defaultDemoTarget = "{queue}"

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [PRESET | BUILT-IN [BUILT-IN]]",
		Short: "Try knee, or any preset, on a built-in target",
		Long: "Run against a built-in target, which knee starts on loopback as a process of its own.\n" +
			"The first has a fixed number of workers and a queue, and so a real knee: turn the users\n" +
			"up and watch p99 bend. The targets are stand-ins, and say nothing about a real service.\n" +
			"knee serve --help lists them.",
		Example: `knee demo
knee demo --find
knee demo spike
knee demo redis --ratio 1:1 -p 8`,
		Args:              cobra.MaximumNArgs(plan.MaxTargets),
		ValidArgsFunction: completePresets(cobra.ShellCompDirectiveNoFileComp),
	}
	flags := addPlanFlags(cmd)
	flags.given.Demo = true
	addOptions(cmd, []option.Option{{Name: "find", Set: option.Switch(&flags.given.Find), Help: "search for the knee, as knee find does"}})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var urls []string
		for _, arg := range args {
			switch url, ok := builtInTarget(arg); {
			case ok:
				urls = append(urls, url)
			case strings.Contains(arg, "://"):
				return usageError(fmt.Errorf("a demo loads only built-in targets: use knee run %s", redact.URL(arg)))
			case flags.presets != nil:
				return usageError(fmt.Errorf("a demo takes one preset: leave out %.40q", arg))
			default:
				flags.presets = []string{arg}
			}
		}
		if flags.presets == nil && urls == nil {
			urls = []string{defaultDemoTarget}
		}
		return flags.execute(cmd, urls)
	}
	return cmd
}

// builtInReference matches {NAME}, with any path and query after it.
var builtInReference = regexp.MustCompile(`\{([a-z-]+)\}([/?][^\s;"]*)?`)

func isBuiltIn(name string) bool {
	return slices.ContainsFunc(serve.Targets(), func(t serve.Service) bool { return t.Name == name })
}

// builtInTarget turns an argument such as queue?delay=1s into {queue}?delay=1s. ok is false if
// no built-in target has that name.
func builtInTarget(arg string) (reference string, ok bool) {
	end := strings.IndexAny(arg+"/", "/?")
	name := strings.Trim(arg[:end], "{}")
	return "{" + name + "}" + arg[end:], isBuiltIn(name)
}

var urlStart = regexp.MustCompile(`^\s*(?:[\w+]+://|\{([a-z-]+)\})`)

// isURL reports whether text begins with a scheme, or with a built-in target, which has one.
func isURL(text string) bool {
	parts := urlStart.FindStringSubmatch(text)
	return parts != nil && (parts[1] == "" || isBuiltIn(parts[1]))
}

// checkDemo refuses a demo that its preset would lead to anything but the built-in targets.
func checkDemo(p plan.Plan) error {
	if !p.Demo {
		return nil
	}
	for _, s := range p.All() {
		text, _ := s.Text() // Build reports a variable that is not set
		if reference, ok := builtInTarget(text); text == "" || ok && reference == text {
			continue
		}
		o, _ := option.Find(plan.Options(), s.Name)
		staysHere := s.Name == "source" || s.Name == "watch" && !isURL(text)
		switch {
		case s.Name == "target":
			return errors.New("a demo loads only built-in targets: use knee run")
		case s.Name == "path" && isURL(text):
			return fmt.Errorf("%s: a demo reaches only built-in targets: give the demo section a setup or login without a whole URL", cmp.Or(s.Origin, "--path"))
		case o.Routes && s.Origin != "" && !staysHere:
			return fmt.Errorf("%s: a demo reaches only built-in targets: leave out %s", s.Origin, s.Name)
		}
	}
	return nil
}

func startBuiltInTargets(ctx context.Context) (*serve.Child, error) {
	ctx, release := untilSignal(ctx)
	defer release()
	return serve.StartChild(ctx)
}

// withBuiltInTargets replaces each {NAME} in a demo's plan with that built-in target's URL, and adds a default
// --watch. With a nil child the URLs are dummies, good only for validation.
func withBuiltInTargets(p plan.Plan, child *serve.Child) plan.Plan {
	if !p.Demo {
		return p
	}
	if child == nil {
		child = &serve.Child{URLs: serve.URLs{}, PID: 1}
		for _, t := range serve.Targets() {
			child.URLs[t.Name] = t.Scheme + "://127.0.0.1:1" + t.Path
		}
	}
	watches := func(settings []plan.Setting) bool { _, ok := plan.Plan{Settings: settings}.Get("watch"); return ok }
	if !watches(p.Settings) && !slices.ContainsFunc(p.Targets, func(t plan.TargetSpec) bool { return watches(t.Settings) }) {
		p.Add("watch", "{metrics}")
	}
	variables := p.Variables()
	return p.Replace(func(s plan.Setting) string {
		o, _ := option.Find(plan.Options(), s.Name)
		// A variable or a column hides a built-in name, except where an address must stand.
		hidden := func(name string) bool {
			isAddress := o.Routes || s.Name == "target" && strings.HasPrefix(s.Value, "{"+name+"}")
			return !isAddress && (slices.Contains(variables, name) || isColumn(p, name))
		}
		value := builtInReference.ReplaceAllStringFunc(s.Value, func(match string) string {
			parts := builtInReference.FindStringSubmatch(match)
			if url, err := child.URL(parts[1] + parts[2]); err == nil && !hidden(parts[1]) {
				return url
			}
			return match // a placeholder, such as {uuid}
		})
		if strings.Contains(value, "{pid}") && !hidden("pid") {
			return strings.ReplaceAll(value, "{pid}", strconv.Itoa(child.PID))
		}
		return value
	})
}

// isColumn reports whether a data file has this column. A pipe can be read only once, so it is taken to.
func isColumn(p plan.Plan, name string) bool {
	return slices.ContainsFunc(p.All(), func(s plan.Setting) bool {
		if s.Name != "data" {
			return false
		}
		file, _ := s.Text()
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			return true
		}
		set, err := (&template.Settings{Data: option.File(file)}).Load(option.System{})
		if err != nil {
			return true // such as in an encoding that another flag names
		}
		_, found, _ := set.Column(name)
		return found
	})
}

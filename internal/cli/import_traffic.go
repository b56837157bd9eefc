package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/importer"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols"
	"github.com/knee/knee/protocols/template"
)

var (
	errNoTarget = errors.New("--run needs --target URL: a recording or a specification names a real site, and load goes only where you send it")
	// trafficScheme is the scheme of the protocol that replays imported traffic.
	trafficScheme = protocols.ForScripts.Schemes[0].Name
	// origin is a URL up to its path. Its groups are the scheme and the login.
	origin = regexp.MustCompile(`^([\w+]+://)?([^/?#]*@)?[^/?#]*`)
)

// trafficFlags say what to take from a recording, a log or a specification, and where to send it.
type trafficFlags struct {
	target         string
	hosts, methods []string
	kept           []string // the files that were saved for the preset
}

func (t *trafficFlags) options() []option.Option {
	return []option.Option{
		{Name: "target", Arg: "URL", Set: option.Text(&t.target), Help: "send the load here, and not to the recorded host"},
		{Name: "host", Arg: "NAME", Repeats: true, Set: t.addHosts, Help: "take the requests that went to this host (default: the site's busiest)"},
		{Name: "methods", Arg: "LIST", Repeats: true, Set: t.addMethods, Help: "take these methods, or all (default: the safe ones of a log or a specification)"},
	}
}

func (t *trafficFlags) addHosts(list string) error {
	for host := range strings.SplitSeq(list, ",") {
		if recorded, _ := traffic.SplitURL(strings.TrimSpace(host)); recorded != "" {
			host = recorded
		}
		t.hosts = append(t.hosts, strings.TrimSpace(host))
	}
	return nil
}

func (t *trafficFlags) addMethods(list string) error {
	for method := range strings.SplitSeq(strings.ToUpper(list), ",") {
		if method = strings.TrimSpace(method); !httpguts.ValidHeaderFieldName(method) {
			return errors.New("give methods with commas between them, such as GET,POST, or all")
		}
		t.methods = append(t.methods, method)
	}
	return nil
}

func (f *importFlags) trafficOptions() (traffic.Options, error) {
	options := traffic.Options{Hosts: f.hosts, Methods: f.methods, Keep: func(name string, data []byte) (string, error) {
		path, err := presets.SaveData(name, data, !f.run || f.save != "")
		f.kept = append(f.kept, path)
		return path, err
	}}
	if options.Target = origin.FindString(f.target); f.target != "" {
		options.TargetPath = strings.TrimSuffix(f.target[len(options.Target):], "/")
		if !strings.Contains(options.Target, "://") {
			options.Target = trafficScheme + "://" + options.Target
		}
	}
	var data template.Settings
	for _, s := range f.given.Settings {
		if o, ok := option.Find(data.Options(), s.Name); ok {
			if err := o.Apply(s.Value); err != nil {
				return options, fmt.Errorf("--%s: %w", s.Name, err)
			}
		}
	}
	if data.Data == "" {
		return options, nil
	}
	set, err := data.Load(option.System{})
	options.HasColumn = func(name string) bool {
		_, found, _ := set.Column(name)
		return found
	}
	return options, err
}

// oldRoute names the settings that lead to a command's own address, whatever the URL says.
var oldRoute = []string{"resolve", "sni", "unix-socket", "proxy", "proxy-user", "proxytunnel"}

// retarget points a plan at --target. A command keeps its path and its login, unless the target has its own.
func (t *trafficFlags) retarget(p plan.Plan, result *importer.Result) plan.Plan {
	if t.target == "" {
		return p
	}
	url := strings.TrimSuffix(t.target, "/")
	if result.Traffic {
		url, p.Protocol = origin.FindString(url), trafficScheme
	} else if len(p.Targets) > 0 {
		old, given := origin.FindStringSubmatch(p.Targets[0].URL), origin.FindStringSubmatch(url)
		if url == given[0] {
			url += p.Targets[0].URL[len(old[0]):]
		}
		if given[2] == "" {
			url = given[1] + old[2] + url[len(given[1]):]
		}
	}
	for _, s := range p.Settings {
		if note := "left out --" + s.Name + ", since --target says where the load goes"; slices.Contains(oldRoute, s.Name) && !slices.Contains(result.Notes, note) {
			result.Notes = append(result.Notes, note)
		}
	}
	p.Targets = []plan.TargetSpec{{URL: url}}
	return p.Without(oldRoute...)
}

// checkImported validates each plan by building it. It first exports the recorded secrets that
// the plans refer to, except variables that the user has already set.
func (f *importFlags) checkImported(result importer.Result) error {
	for variable, value := range result.Secrets {
		if _, set := os.LookupEnv(variable); !set {
			_ = os.Setenv(variable, value) // Build reports a variable that is missing
		}
	}
	for _, run := range result.Runs {
		p := run.Plan
		if result.Traffic && f.target == "" {
			p.Targets = []plan.TargetSpec{{URL: trafficScheme + "://localhost"}} // only for the check
		}
		if _, err := plan.Build(p, option.System{}); err != nil {
			return err
		}
		if result.Traffic && (!f.run || f.save != "") {
			if err := presets.Check(run.Plan.YAML("")); err != nil {
				return fmt.Errorf("%w; import less of it, or use --run", err)
			}
		}
	}
	return nil
}

// sayHowToRun prints the hints that follow a preset imported from traffic.
func (f *importFlags) sayHowToRun(result importer.Result) {
	for _, path := range slices.Compact(f.kept) {
		fmt.Fprintln(os.Stderr, "The preset reads", redact.Clean(path))
	}
	if f.target == "" {
		fmt.Fprintln(os.Stderr, "The preset has no target, so that none is loaded by accident: give one when you run it.")
	}
	if f.save == "" {
		fmt.Fprintf(os.Stderr, "Keep it in a file for --preset FILE, or add --save NAME or --run before %s.\n", result.Tool)
	}
}

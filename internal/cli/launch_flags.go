package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/importer"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/tui/launcher"
)

// flagsField is the field of every form that takes any flag of knee run.
const flagsField = "more flags"

// parseFlags parses the text of flagsField. It returns the local flags, which a plan does not hold.
func parseFlags(cmd *cobra.Command, text string) (local []plan.Setting, err error) {
	words, err := importer.Split(text, option.System{})
	if err != nil {
		return nil, err
	}
	allowParameterFlags(cmd, words)
	if err := misspeltFlag(cmd, words); err != nil {
		return nil, err
	}
	err = cmd.Flags().ParseAll(words, func(flag *pflag.Flag, value string) error {
		if _, ok := option.Find(localOptions(), flag.Name); ok {
			local = append(local, plan.Setting{Name: flag.Name, Value: value})
		}
		return cmd.Flags().Set(flag.Name, value)
	})
	switch {
	case err != nil:
		return nil, errors.New(redact.Hide(flagError(cmd, err).Error(), secretsIn(words)...))
	case cmd.Flags().NArg() > 0:
		return nil, errors.New("a word in " + flagsField + " is neither a flag nor its value: put quotes around a value that has spaces")
	}
	return local, nil
}

func localOptions() []option.Option {
	var l localFlags
	return append(l.options(), l.fleet.options()...)
}

var flagWithValue = regexp.MustCompile(`(?:^|\s)--?([\w-]+)[ =]+(?:'([^']*)|"([^"]*)|([^\s-]\S*))`)

// maskFlags hides the secrets in flags that are still being typed.
func maskFlags(text string) string {
	var spans []redact.Span
	for _, at := range flagWithValue.FindAllStringSubmatchIndex(text, -1) {
		name, from, to := text[at[2]:at[3]], max(at[4], at[6], at[8]), max(at[5], at[7], at[9])
		if i := slices.IndexFunc(plan.Options(), func(o option.Option) bool { return o.Short == name }); i >= 0 {
			name = plan.Options()[i].Name
		}
		found := plan.Secrets(name, text[from:to])
		if _, known := option.Find(plan.Options(), name); !known && redact.SecretName(name) {
			found = []redact.Span{{To: to - from}}
		}
		for _, span := range found {
			spans = append(spans, redact.Span{From: from + span.From, To: from + span.To})
		}
	}
	return redact.Clean(redact.Masked(text, spans))
}

// completeFlags completes the last word of flagsField: a flag that suits the protocol, or
// a value of the flag before it.
func (d *formBuilder) completeFlags(text string) []launcher.Completion {
	options := append(localOptions(), new(planFlags).presetOptions()...)
	options = append(options, new(planFlags).targetOptions()...)
	for _, group := range plan.Groups() {
		if !group.Protocol || group.Title == d.protocol {
			options = append(options, group.Options...)
		}
	}
	words := strings.Split(" "+text, " ")
	before, word := words[len(words)-2], words[len(words)-1]
	var all []launcher.Completion
	switch o, _ := option.Find(options, strings.TrimPrefix(before, "--")); {
	case strings.HasPrefix(word, "-"):
		for _, o := range options {
			if !o.Hidden {
				all = append(all, launcher.Completion{Word: "--" + o.Name + " ", Help: o.Help})
			}
		}
	case o.Name == "preset":
		known, _ := presets.List()
		for _, p := range known {
			all = append(all, launcher.Completion{Word: p.Name + " ", Help: p.Description})
		}
	case o.Name == "vary":
		for _, o := range options {
			if !o.Hidden && !plan.IsOutput(o.Name) {
				all = append(all, launcher.Completion{Word: o.Name + "=", Help: o.Help})
			}
		}
	default:
		for _, choice := range o.Choices {
			all = append(all, launcher.Completion{Word: choice + " ", Help: o.Help})
		}
	}
	return slices.DeleteFunc(all, func(c launcher.Completion) bool { return !strings.HasPrefix(c.Word, word) })
}

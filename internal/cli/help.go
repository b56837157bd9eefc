package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/plan"
)

func writeHelp(w io.Writer, cmd *cobra.Command) {
	fmt.Fprintln(w, strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.Example != "" {
		fmt.Fprintln(w, "\nExamples:")
		for _, line := range strings.Split(cmd.Example, "\n") {
			fmt.Fprintln(w, strings.TrimRight("  "+line, " "))
		}
	}
	fmt.Fprintf(w, "\nUsage:\n  %s\n", usageLine(cmd))
	for _, group := range append(cmd.Groups(), &cobra.Group{Title: "Commands"}) {
		var rows [][2]string
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				rows = append(rows, [2]string{sub.Name(), sub.Short})
			}
		}
		writeRows(w, group.Title, 10, rows)
	}
	for _, group := range flagGroups(cmd) {
		var rows [][2]string
		for _, o := range group.Options {
			rows = append(rows, [2]string{fmt.Sprintf("%4s%s", shortForm(o), longForm(o)), explain(o)})
		}
		writeRows(w, group.Title, 26, rows)
	}
	if !cmd.HasParent() {
		fmt.Fprintln(w, "\nknee run --help lists the flags of a run, and knee COMMAND --help those of any other command.")
	}
}

func usageLine(cmd *cobra.Command) string { return strings.TrimSuffix(cmd.UseLine(), " [flags]") }

func shortForm(o option.Option) string {
	if o.Short == "" {
		return ""
	}
	return "-" + o.Short + ", "
}

func longForm(o option.Option) string { return strings.TrimSpace("--" + o.Name + " " + o.Arg) }

func explain(o option.Option) string {
	text := o.Help
	if slices.ContainsFunc(o.Choices, func(choice string) bool { return !strings.Contains(text, ": ") || !strings.Contains(text, choice) }) {
		text += ": " + strings.Join(o.Choices, ", ")
	}
	if o.Default != "" {
		text += " (default: " + o.Default + ")"
	}
	return text
}

func flagGroups(cmd *cobra.Command) []plan.Group {
	groups := []plan.Group{{Title: "Flags"}}
	if cmd.Annotations[planner] != "" {
		groups = append(groups, planGroups()...)
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		listed := slices.ContainsFunc(groups, func(g plan.Group) bool { _, ok := option.Find(g.Options, flag.Name); return ok })
		if !listed && flag.Name != "help" && flag.Name != "version" {
			groups[0].Options = append(groups[0].Options, optionOf(flag))
		}
	})
	for i := range groups {
		groups[i].Options = slices.DeleteFunc(groups[i].Options, func(o option.Option) bool { return o.Hidden })
	}
	return slices.DeleteFunc(groups, func(g plan.Group) bool { return len(g.Options) == 0 })
}

// planGroups returns the help's flag groups for a run: the plan's options plus this process's own flags.
// Options that are identical in all protocols are listed once, under "Connecting".
func planGroups() []plan.Group {
	var f planFlags
	extra := map[string][]option.Option{"Run": f.presetOptions(), "Output": f.local.options(), "Targets": f.targetOptions()}
	groups := plan.Groups()
	first := slices.IndexFunc(groups, func(g plan.Group) bool { return g.Protocol })
	if first < 0 {
		first = len(groups)
	}
	for i, g := range groups[:first] {
		groups[i].Options = append(g.Options, extra[g.Title]...)
	}
	isCommon := func(o option.Option) bool {
		return !slices.ContainsFunc(plan.Groups()[first:], func(g plan.Group) bool {
			theirs, _ := option.Find(g.Options, o.Name)
			return explain(theirs) != explain(o)
		})
	}
	common := plan.Group{Title: "Connecting"}
	for i := first; i < len(groups); i++ {
		common.Options = slices.DeleteFunc(slices.Clone(groups[i].Options), func(o option.Option) bool { return !isCommon(o) })
		groups[i].Options = slices.DeleteFunc(groups[i].Options, isCommon)
	}
	return append(slices.Insert(groups, first, common), plan.Group{Title: "Fleet", Options: f.local.fleet.options()})
}

// writeRows writes names in a column of this width, and their text wrapped beside it.
func writeRows(w io.Writer, title string, column int, rows [][2]string) {
	if len(rows) == 0 {
		return
	}
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width < 60 {
		width = 100
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	for _, row := range rows {
		line := fmt.Sprintf("  %-*s ", column, row[0])
		for i, word := range strings.Fields(row[1]) {
			if i == 0 && len(row[0]) > column+1 || utf8.RuneCountInString(line+word) >= width {
				fmt.Fprintln(w, strings.TrimRight(line, " "))
				line = strings.Repeat(" ", column+3)
			}
			line += " " + word
		}
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
}

package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
)

func newPresetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "presets",
		Aliases: []string{"preset"},
		Short:   "List the presets, or print one to edit",
		Example: `knee presets
knee presets show spike > my-spike.yaml
knee run --preset my-spike.yaml http://localhost:8080/`,
		Args: cobra.NoArgs,
		Run:  func(cmd *cobra.Command, _ []string) { listPresets(cmd.OutOrStdout()) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:               "show NAME",
		Short:             "Print a preset, with its parameters and comments",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completePresets(cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			preset, err := presets.Load(args[0])
			if err != nil {
				return usageError(err)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), preset.Text)
			return err
		},
	})
	return cmd
}

func listPresets(w io.Writer) {
	all, broken := presets.List()
	var builtIn, own [][2]string
	column := 0
	for _, p := range all {
		row := [2]string{p.Name, p.Description}
		if len(p.Parameters) > 0 {
			var flags []string
			for _, parameter := range p.Parameters {
				flags = append(flags, "--"+parameter.Flag())
			}
			row[1] += " (" + strings.Join(flags, " ") + ")"
		}
		if column = max(column, min(len(p.Name), 28)); p.Path == "" {
			builtIn = append(builtIn, row)
		} else {
			own = append(own, row)
		}
	}
	dir, _ := presets.Dir()
	fmt.Fprintln(w, "Run one with knee run --preset NAME TARGET, or try it with knee demo NAME.")
	writeRows(w, "Built in", column, builtIn)
	writeRows(w, "Your own, in "+redact.Clean(dir), column, own)
	if own == nil && dir != "" {
		fmt.Fprintf(w, "\nYour own go in %s; knee presets show NAME prints one to start from.\n", redact.Clean(dir))
	}
	for _, err := range broken {
		printError(err)
	}
}

func completePresets(otherwise cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		all, _ := presets.List()
		for _, p := range all {
			if strings.HasPrefix(p.Name, typed) {
				names = append(names, cobra.CompletionWithDesc(p.Name, p.Description))
			}
		}
		return names, otherwise
	}
}

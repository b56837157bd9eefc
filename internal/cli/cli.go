// Package cli is the command line. It reads what the user asks for, and wires
// the other packages together to do it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/protocols"
)

// Main runs knee with these arguments, and returns its exit status.
func Main(args []string) int {
	ignoreBrokenPipes()
	log.SetOutput(io.Discard) // net/http logs a target's stray bytes, secrets and all, across the screen
	err := execute(context.Background(), args)
	if statusOf(err) == statusUsage {
		printError(errors.New(redact.Hide(err.Error(), secretsIn(args)...)))
	} else {
		printError(err)
	}
	return statusOf(err)
}

// secretsIn guesses which parts of a command line are secrets. A usage error may quote any
// argument, and no plan exists yet to tell which are secret.
func secretsIn(args []string) (secrets []string) {
	for _, arg := range args {
		if _, err := os.Stat(filepath.Dir(arg)); err != nil || !strings.ContainsRune(arg, filepath.Separator) {
			secrets = append(secrets, redact.Values(arg, redact.InText(arg))...)
		}
	}
	return secrets
}

// execute runs a command line, without the program's name, in this process.
func execute(ctx context.Context, args []string) error {
	root, args, err := newRoot(args)
	if err != nil {
		return err
	}
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

func commands() []commandGroup {
	return []commandGroup{
		{"Make load", []*cobra.Command{
			newRunCommand(),
			newFindCommand(),
			newTryCommand(),
			newDemoCommand(),
			newImportCommand(),
		}},
		{"Results", []*cobra.Command{
			newReportCommand(),
			newCompareCommand(),
		}},
		{"Runs elsewhere", []*cobra.Command{
			newAgentCommand(),
			newAttachCommand(),
			newCtlCommand(),
		}},
		{"Set up", []*cobra.Command{
			newPresetsCommand(),
			newDoctorCommand(),
			newServeCommand(),
			newVersionCommand(),
		}},
	}
}

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// planner is the annotation of a command that takes the flags of a run.
const planner = "planner"

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "knee [run] TARGET",
		Short: "Find the load at which a service's latency bends",
		Long: "knee finds the load at which a service's latency bends. You drive it by hand\n" +
			"from a dashboard, or let it search. It speaks " + protocolNames() + ".",
		Example: `knee                                             choose a preset or a recent run
knee demo                                        try it, with no server of your own
knee http://localhost:8080/                      turn the load up and down by hand
knee find http://localhost:8080/ --slo 'p99<20ms'
knee redis://localhost -c 50 -p 10 -d 30s --headless`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.NoArgs,
		RunE:          launch,
	}
	for _, group := range commands() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		root.SetCompletionCommandGroupID(group.title)
		root.SetHelpCommandGroupID(group.title)
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	addCompletion(root)
	root.InitDefaultHelpCmd()
	root.InitDefaultVersionFlag()
	root.SetVersionTemplate("knee {{.Version}}\n")
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { writeHelp(cmd.OutOrStdout(), cmd) })
	root.SetFlagErrorFunc(flagError)
	wrapArgumentErrors(root)
	return root
}

func protocolNames() string {
	var names []string
	for _, p := range protocols.All() {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}

// addCompletion adds cobra's command, whose own help does not say how to use it.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		cmd.Short = "Print a script that makes Tab complete in your shell"
		cmd.Long = "Print a script that makes Tab complete commands, flags and presets in bash, zsh, fish or powershell.\n" +
			"In bash it needs the bash-completion package. knee completion SHELL --help says how to install it for good."
		cmd.Example = "source <(knee completion bash)"
	}
}

// newRoot returns the root command and the arguments, with "run" inserted if they begin with a target or a flag.
func newRoot(args []string) (*cobra.Command, []string, error) {
	root := newRootCommand()
	args = append([]string{}, args...) // cobra takes nil to mean os.Args
	at := 0
	completing := len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
	if completing {
		at = 1
	}
	if len(args) <= at {
		return root, args, nil
	}
	switch first := args[at]; {
	case first == "help" && len(args) > 1 && !completing && !slices.Contains(commandNames(root), args[1]):
		return nil, nil, unknownCommand(root, args[1])
	case slices.Contains([]string{"-h", "--help", "-v", "--version"}, first), slices.Contains(commandNames(root), first):
	case strings.HasPrefix(first, "-"), strings.ContainsAny(first, ".:/"), first == "localhost":
		args = slices.Insert(args, at, "run")
	case !completing:
		return nil, nil, unknownCommand(root, first)
	}
	if cmd, _, err := root.Find(args[at:]); err == nil && cmd.Annotations[planner] != "" && !completing {
		allowParameterFlags(cmd, args)
		return root, args, usageError(misspeltFlag(cmd, args))
	}
	return root, args, nil
}

func commandNames(parent *cobra.Command) (names []string) {
	for _, cmd := range parent.Commands() {
		names = append(append(names, cmd.Name()), cmd.Aliases...)
	}
	return names
}

func unknownCommand(parent *cobra.Command, word string) error {
	hint := parent.CommandPath() + " --help lists the commands"
	if !parent.HasParent() {
		hint += ", and a target begins with a scheme such as http://"
	}
	if parent.Name() == "presets" && slices.Contains(presets.Names(), word) {
		hint = "did you mean knee presets show " + word + "?"
	} else if name := option.Suggest(word, commandNames(parent)); name != "" && !slices.Contains(presets.Names(), word) {
		hint = "did you mean " + parent.CommandPath() + " " + name + "?"
	} else if name := option.Suggest(word, presets.Names()); name != "" {
		hint = "did you mean knee run --preset " + name + "?"
	}
	return usageError(fmt.Errorf("unknown command %.40q: %s", word, hint))
}

// wrapArgumentErrors turns cobra's argument errors into usage errors that show the right usage.
func wrapArgumentErrors(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			switch {
			case err == nil || statusOf(err) == statusUsage:
				return err
			case cmd.HasSubCommands() && len(args) > 0:
				return unknownCommand(cmd, redact.URL(args[0]))
			}
			return usageError(errors.New("wrong arguments: write " + usageLine(cmd)))
		}
	}
	for _, sub := range cmd.Commands() {
		wrapArgumentErrors(sub)
	}
}

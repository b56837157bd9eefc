package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/knee/knee/engine/protocol/option"
)

// An optionFlag adapts an option to pflag.Value.
type optionFlag struct{ option.Option }

func (f optionFlag) Set(text string) error { return f.Option.Set(text) }
func (f optionFlag) String() string        { return f.Default }

func (f optionFlag) Type() string {
	switch {
	case f.Arg == "":
		return "bool"
	case f.Repeats:
		return "stringArray" // shell completion then offers the flag more than once
	}
	return f.Arg
}

// addOptions sets options to their defaults, and makes flags of them.
func addOptions(cmd *cobra.Command, options []option.Option) {
	if err := option.Apply(options); err != nil {
		panic(err) // A default that its own option refuses is a bug.
	}
	for _, o := range options {
		checked := o
		checked.Set = o.Apply
		addFlag(cmd, checked)
	}
}

func addFlag(cmd *cobra.Command, o option.Option) {
	flag := cmd.Flags().VarPF(optionFlag{o}, o.Name, o.Short, o.Help)
	flag.Hidden = o.Hidden
	if o.Arg == "" {
		flag.NoOptDefVal = "true"
	} else if !strings.Contains(o.Arg, "FILE") && o.Arg != "PATH" {
		_ = cmd.RegisterFlagCompletionFunc(o.Name, cobra.FixedCompletions(o.Choices, cobra.ShellCompDirectiveNoFileComp))
	}
}

// otherToolsFlags holds what other load testers call some of the flags.
var otherToolsFlags = map[string]string{
	"qps": "rate", "rps": "rate", "concurrency": "connections", "clients": "connections", "vus": "users",
	"time": "duration", "run-time": "duration", "test-time": "duration", "request": "method", "data-size": "size",
}

func unknownFlag(cmd *cobra.Command, name string, parameters ...string) error {
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	hint := cmd.CommandPath() + " --help lists the flags"
	meant := otherToolsFlags[name]
	if !slices.Contains(names, meant) {
		meant = option.Suggest(name, append(parameters, names...))
	}
	if meant != "" {
		hint = "did you mean --" + meant + "?"
	}
	return fmt.Errorf("unknown flag --%.40s: %s", name, hint)
}

// misspeltFlag catches two slips that the parser would take for something else:
// -rate is -r with the value "ate", and the false in --insecure false is a target.
func misspeltFlag(cmd *cobra.Command, args []string) error {
	for i := 0; i < len(args); i++ {
		word, _, hasValue := strings.Cut(args[i], "=")
		name := strings.TrimLeft(word, "-")
		flag := cmd.Flags().Lookup(name)
		if len(name) == 1 {
			flag = cmd.Flags().ShorthandLookup(name)
		}
		switch {
		case flag == nil || name == word:
		case len(name) > 1 && word == "-"+name:
			return fmt.Errorf("%s needs two dashes: write -%[1]s", word)
		case hasValue:
		case flag.NoOptDefVal == "":
			i++
		case i+1 < len(args) && (args[i+1] == "true" || args[i+1] == "false"):
			return fmt.Errorf("a switch takes its value after an equals sign: write --%s=%s", flag.Name, args[i+1])
		}
	}
	return nil
}

// flagError rewrites the parser's errors, which quote whole arguments, secrets included.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			err = fmt.Errorf("unknown flag -%.1s: %s --help lists the flags", letters, cmd.CommandPath())
		} else {
			err = unknownFlag(cmd, unknown.GetSpecifiedName())
		}
	} else if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		flag := bare.GetFlag()
		if err = fmt.Errorf("--%s needs a value: write --%[1]s %s", flag.Name, optionOf(flag).Arg); flag.Annotations[maybeParameter] != nil {
			err = unknownFlag(cmd, flag.Name)
		}
	} else if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		err = fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	} else if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		err = errors.New("a flag is written --name VALUE or --name=VALUE, with two dashes")
	}
	return usageError(err)
}

func optionOf(flag *pflag.Flag) option.Option {
	if declared, ok := flag.Value.(optionFlag); ok {
		return declared.Option
	}
	arg, help := pflag.UnquoteUsage(flag)
	o := option.Option{Name: flag.Name, Short: flag.Shorthand, Arg: strings.ToUpper(arg), Help: help, Hidden: flag.Hidden}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		o.Default = flag.DefValue
	}
	return o
}

package cli

import "context"

// checkArgs says what is wrong with a command line, without any traffic.
func checkArgs(args []string) error {
	root, args, err := newRoot(args)
	if err != nil {
		return err
	}
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return flagError(cmd, err)
	}
	if !cmd.DisableFlagParsing {
		rest = cmd.Flags().Args()
	}
	if help, _ := cmd.Flags().GetBool("help"); help {
		return nil
	}
	if err := cmd.ValidateArgs(rest); err != nil || cmd.Annotations[planner] == "" {
		return err
	}
	cmd.SetContext(context.Background())
	_ = cmd.Flags().Set("dry-run", "true")
	return cmd.RunE(cmd, rest)
}

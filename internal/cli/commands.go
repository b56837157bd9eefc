package cli

import "github.com/spf13/cobra"

// commands lists the commands, in the groups and order of the help.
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

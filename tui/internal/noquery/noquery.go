// Package noquery stops bubbletea from asking the terminal for its background
// colour while the program starts. The question swallows what was typed ahead
// and stalls every command for five seconds on a terminal that does not answer.
//
// Packages are initialised in the order of their paths once their imports are,
// so this one, which needs only os, runs before os/signal, which bubbletea needs.
// It must import nothing else.
package noquery

import "os"

var term, hadTerm = os.LookupEnv("TERM")

func init() { _ = os.Setenv("TERM", "dumb") }

// Restore puts TERM back. Call it from the init of a package that imports bubbletea.
func Restore() {
	if hadTerm {
		_ = os.Setenv("TERM", term)
	} else {
		_ = os.Unsetenv("TERM")
	}
}

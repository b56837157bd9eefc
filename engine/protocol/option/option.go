// Package option declares a setting once. Flags, preset keys, launcher forms
// and the flag reference are all made from these declarations.
package option

// An Option binds a name to a typed field of its owner's settings.
type Option struct {
	Name    string // the flag without its dashes, and the preset key
	Short   string // one letter, or empty
	Arg     string // what help calls the value, such as "N"; empty for a switch
	Help    string // one line, lower case, no full stop
	Default string // as a user would type it; applied before anything else
	Choices []string
	Repeats bool // each use adds a value
	Secret  bool // the whole value is a secret
	Writes  bool // it can make the run change the target's data
	Routes  bool // it sends traffic elsewhere than the target's URL, so a demo omits it
	Basic   bool // the launcher's short form shows it
	Hidden  bool // help and the flag reference leave it out

	// MayBeEmpty says that an empty text is a value, which a preset can spell as "".
	MayBeEmpty bool
	// Public reports whether a value of a Secret option is safe to show. It may be nil.
	Public func(text string) bool
	// Set parses text into the field. Its error says how to fix the text; the
	// caller adds the option's name and where the text came from.
	Set func(text string) error
}

// Inputs is the only way that settings reach files and the environment. A fleet's
// controller records what was read and its agents replay that, reading nothing.
type Inputs interface {
	ReadFile(name string) ([]byte, error)
	LookupEnv(name string) (string, bool)
	// Follow is for a small file that another program rewrites during the run, such as a
	// token. latest returns what it holds now, or nil, and is safe on any goroutine.
	Follow(name string) (latest func() []byte)
}

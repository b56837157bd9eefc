// Package doctor checks this machine for a wanted load, and the connection to a target.
// It says what would lift each limit, and changes nothing.
package doctor

import (
	"fmt"
	"io"

	"github.com/knee/knee/engine/redact"
)

// A Verdict says how a check came out.
type Verdict string

// The verdicts.
const (
	OK   Verdict = "ok"
	Note Verdict = "note" // a warning that does not fail the check
	Fail Verdict = "FAIL"
)

// A Finding is the result of one check.
type Finding struct {
	Verdict Verdict
	Subject string
	Text    string
	Fixes   []string // shell commands, or comments where no command would do
}

func finding(verdict Verdict, subject, format string, args ...any) Finding {
	return Finding{Verdict: verdict, Subject: subject, Text: fmt.Sprintf(format, args...)}
}

// Write prints the finding, with its fixes on lines that can be pasted into a shell.
func (f Finding) Write(w io.Writer, secrets ...string) {
	fmt.Fprintf(w, "  %-4s  %-12s %s\n", f.Verdict, f.Subject, redact.Line(f.Text, secrets...))
	for _, fix := range f.Fixes {
		fmt.Fprintf(w, "          %s\n", fix)
	}
}

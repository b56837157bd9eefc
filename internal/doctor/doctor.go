// Package doctor checks this machine for a wanted load, and the connection to a target.
// It says what would lift each limit, and changes nothing.
package doctor

import (
	"fmt"
	"io"

	"github.com/knee/knee/engine/redact"
)

// A Severity says how a check came out.
type Severity string

// The verdicts.
const (
	OK   Severity = "ok"
	Note Severity = "note" // a warning that does not fail the check
	Fail Severity = "FAIL"
)

// A Finding is the result of one check.
type Finding struct {
	Verdict Severity
	Subject string
	Text    string
	Fixes   []string // shell commands, or comments where no command would do
}

func finding(verdict Severity, subject, format string, args ...any) Finding {
	return Finding{Verdict: verdict, Subject: subject, Text: fmt.Sprintf(format, args...)}
}

// Write prints the finding, with its fixes on lines that can be pasted into a shell.
func (f Finding) Write(w io.Writer, secrets ...string) {
	fmt.Fprintf(w, "  %-4s  %-12s %s\n", f.Verdict, f.Subject, redact.Line(f.Text, secrets...))
	for _, fix := range f.Fixes {
		fmt.Fprintf(w, "          %s\n", fix)
	}
}

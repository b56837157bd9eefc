package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/report"
)

// finish saves, prints and writes a run's report, and returns the error for the exit status.
func (r *runner) finish(ctx context.Context, state session.State, result *report.Report, autosaver *report.Autosaver, server *attach.Server) error {
	path, unsaved := autosaver.Finish(result)

	out := os.Stdout
	if r.outputs.UsesStdout() {
		out = os.Stderr
	}
	if needsSummary(state) {
		writeOrGiveUp(ctx, func() {
			printSummary(out, result)
			if unsaved == nil {
				printSaved(os.Stderr, path)
			}
		})
	}

	lost := errors.Join(unsaved, r.outputs.Write(result, os.Stdout))
	ending := attach.SaveResult{Saved: path}
	if lost != nil {
		ending.Problem = lost.Error()
	}
	server.Close(ending)
	if verdict := outcome(state); lost == nil || statusOf(verdict) == statusFailed {
		return errors.Join(verdict, lost)
	}
	return lost
}

// needsSummary is false for a run that failed at its start, where tables would bury the cause.
func needsSummary(last session.State) bool {
	return last.Table != nil || last.Snapshot.Failure == "" || last.Snapshot.Measured >= time.Second && slices.ContainsFunc(last.Targets, succeeded)
}

func printSaved(w io.Writer, path string) {
	fmt.Fprintf(w, "\nSaved for knee report: %s\n", redact.Clean(path))
}

// printSummary ignores write errors such as a closed pipe, since the report is saved. Only
// a full disk is reported.
func printSummary(w io.Writer, r *report.Report) {
	if err := r.WriteSummary(w, report.StyleFor(w)); errors.Is(err, syscall.ENOSPC) {
		printError(fmt.Errorf("cannot print the summary: %w", err))
	}
}

// writeOrGiveUp waits for a write, but only briefly once ctx has ended: a terminal
// that nobody reads would otherwise keep knee from ever ending.
func writeOrGiveUp(ctx context.Context, write func()) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		write()
	}()
	select {
	case <-written:
	case <-ctx.Done():
		select {
		case <-written:
		case <-time.After(2 * time.Second):
		}
	}
}

func outcome(state session.State) error {
	if state.Table != nil {
		return tableOutcome(state.Table)
	}
	if failure := state.Snapshot.Failure; failure != "" {
		return errors.New(failure + refusalOf(state))
	}
	for i, target := range state.Targets {
		if succeeded(target) || state.Interrupted && i > 0 && target.Measured == 0 {
			continue
		}
		text := "no request succeeded"
		if len(state.Targets) > 1 {
			text += fmt.Sprintf(" at target %c", 'A'+i)
		}
		if len(target.Errors) > 0 {
			text += ": " + target.Errors[0].Text
		}
		return errors.New(text)
	}
	if state.Missed() {
		return exitError{status: statusMissed}
	}
	return nil
}

// refusalOf returns a line with the target's reply, if that reply is why the run failed.
func refusalOf(state session.State) string {
	for _, target := range state.Targets {
		for _, sample := range target.FailureSamples {
			if sample.Reply != "" && strings.HasSuffix(state.Snapshot.Failure, sample.Cause) {
				return "\n" + sample.Line
			}
		}
	}
	return ""
}

// succeeded reports whether any request succeeded or, if none was due, any connection was opened.
func succeeded(t session.TargetState) bool {
	return t.Total.Requests.OK > 0 || t.Total.Requests.Due == 0 && t.PeakConnections > 0
}

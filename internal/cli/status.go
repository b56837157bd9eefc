package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/knee/knee/engine/redact"
)

// The exit statuses. An error that names none is statusFailed.
const (
	statusDone   = 0
	statusMissed = 1
	statusUsage  = 2
	statusFailed = 3
)

// An exitError ends knee with a status. With no cause, the message has been printed already.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e exitError) Unwrap() error { return e.cause }

// exitWith returns the error for a status whose cause has been printed already.
func exitWith(status int) error {
	if status == statusDone {
		return nil
	}
	return exitError{status: status}
}

// usageError marks an error, if there is one, as the user's to fix.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return exitError{statusUsage, err}
}

// statusOf returns the highest status among joined errors, so that a missed objective cannot hide a failure.
func statusOf(err error) (status int) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			status = max(status, statusOf(part))
		}
	} else if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
	} else if err != nil {
		status = statusFailed
	}
	return status
}

// printError prints each of the errors that err joins, on a line of its own.
func printError(err error) {
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(redact.Clean(line)); line != "" {
			fmt.Fprintln(os.Stderr, "knee:", line)
		}
	}
}

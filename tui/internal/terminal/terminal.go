// Package terminal runs a full-screen program and restores the terminal, without hanging
// on one that has stopped reading or is gone.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/tui/internal/noquery"
)

func init() { noquery.Restore() }

const (
	framesPerSecond = 20 // how soon a key shows; an unchanged frame writes nothing
	writeTimeout    = time.Second
)

// Run shows a model until it quits or ctx ends. Signals are the caller's to handle.
// Once ctx or leaving has ended, a terminal that takes no output is waited for only briefly.
func Run(ctx context.Context, model tea.Model, leaving <-chan struct{}) error {
	out := &output{File: os.Stdout, abandoned: make(chan struct{})}
	program := tea.NewProgram(model, tea.WithOutput(out), tea.WithAltScreen(),
		tea.WithoutSignalHandler(), tea.WithFPS(framesPerSecond))

	finished, finish := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-finished.Done():
			return
		case <-ctx.Done():
		case <-leaving:
		}
		timer := time.AfterFunc(writeTimeout, func() { close(out.abandoned) })
		defer timer.Stop()
		program.Quit()
		<-finished.Done()
	})
	_, err := program.Run()
	finish()
	watcher.Wait()
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the terminal failed: %w", err)
	}
	return nil
}

// output is a terminal whose writes can be given up on.
type output struct {
	*os.File
	abandoned chan struct{}
}

var errAbandoned = errors.New("the terminal takes no output")

func (o *output) Write(p []byte) (int, error) { return o.WriteString(string(p)) }

func (o *output) WriteString(text string) (int, error) {
	select {
	case <-o.abandoned:
		return 0, errAbandoned
	default:
	}
	written := make(chan error, 1)
	go func() {
		_, err := o.File.WriteString(text)
		written <- err
	}()
	select {
	case err := <-written:
		return len(text), err
	case <-o.abandoned:
		return 0, errAbandoned
	}
}

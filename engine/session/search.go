package session

import (
	"context"
	"errors"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
)

// An activeSearch is a search under way. It wraps the Controller that the search uses, to keep a pause
// in force and to refuse its loads once the user has taken over.
type activeSearch struct {
	engine.Controller
	session   *Session
	cancel    context.CancelFunc
	done      chan struct{}
	abandoned bool
	byHand    bool // the user has ended it, or its run
	discarded bool // its objective is no longer the run's
}

func (a *activeSearch) SetLoad(load engine.Load) error {
	s := a.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.abandoned || s.ending {
		return context.Canceled
	}
	load.Paused = s.load.Paused
	return s.setLoad(load)
}

func (a *activeSearch) abandon() {
	a.abandoned, a.byHand = true, true
	a.cancel()
}

func (a *activeSearch) endedByHand() {
	if a != nil {
		a.byHand = true
	}
}

// Find implements Run.
func (s *Session) Find(by engine.Knob) error {
	return s.change(func() error {
		config := s.config.search(search.Config{By: by})
		if s.search != nil {
			return errors.New("a search is already under way")
		}
		if s.config.InTurns {
			return errors.New("targets in turn hold one load: search each by itself")
		}
		if err := config.Validate(s.load); err != nil {
			return err
		}
		for _, t := range s.State().Targets {
			if t.ListenOnly && by != engine.Connections {
				return errors.New("this workload sends no requests: search by connections")
			}
		}
		for _, k := range engine.Knobs() {
			s.ramp.release(k)
		}
		s.startSearch(config, false)
		return nil
	})
}

func (s *Session) startSearch(config search.Config, endsRun bool) {
	config = s.config.search(config)
	ctx, cancel := context.WithCancel(context.Background())
	a := &activeSearch{Controller: s.controller, session: s, cancel: cancel, done: make(chan struct{})}
	s.search = a
	s.result = &search.Result{By: config.By, Objective: config.Objective, Text: "Starting the search"}
	go func() {
		defer close(a.done)
		defer cancel()
		result := config.Run(ctx, a, func(progress search.Result) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if !a.discarded {
				s.result = &progress
			}
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		if result.Required = endsRun && !a.byHand; result.Required && result.Stopped && s.config.Engine.Duration+time.Duration(s.config.Engine.Requests) > 0 {
			result.Text += " Leave out -d and -n, so that it can finish."
		}
		if s.search = nil; !a.discarded {
			s.result = &result
		}
		if endsRun && !result.Stopped && !s.ending {
			s.finish()
		}
		s.nudge()
	}()
}

// CancelFind implements Run.
func (s *Session) CancelFind() error {
	s.mu.Lock()
	s.search.endedByHand()
	s.mu.Unlock()
	s.endSearch()
	return s.change(func() error { return nil })
}

func (s *Session) endSearch() {
	s.mu.Lock()
	a := s.search
	s.mu.Unlock()
	if a != nil {
		a.cancel()
		<-a.done
	}
}

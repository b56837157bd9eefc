// Package metrics serves a run's figures to Prometheus.
package metrics

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/knee/knee/engine/session"
)

const (
	// The wait for a last scrape follows the scrapers' own intervals, within these bounds.
	shortestWait, longestWait = 20 * time.Second, 2 * time.Minute
	maxScrapers               = 32
)

// A Server serves /metrics.
type Server struct {
	http    http.Server
	address net.Addr
	scraped chan struct{}

	mu       sync.Mutex
	state    func() session.State
	scrapers map[string]scraper // by host and user agent
	latest   time.Time          // when the latest answered scrape began
}

type scraper struct {
	last     time.Time
	interval time.Duration // the longest seen; 0 until its second scrape
}

// Listen starts serving. There are no figures until Follow.
func Listen(address string) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr(), scraped: make(chan struct{}, 1), scrapers: map[string]scraper{}}
	s.Follow(func() session.State { return session.State{} })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", s.serve)
	s.http.Handler, s.http.ReadTimeout, s.http.WriteTimeout, s.http.IdleTimeout = mux, 10*time.Second, 30*time.Second, longestWait
	go s.http.Serve(listener) //nolint:errcheck // it ends with Close
	return s, nil
}

// URL returns where the metrics are.
func (s *Server) URL() string { return "http://" + s.address.String() + "/metrics" }

// Follow sets the function that supplies the state to serve.
func (s *Server) Follow(state func() session.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	s.mu.Lock()
	state := s.state
	s.mu.Unlock()
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, family := range familiesOf(state()) {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return
		}
	}
	if r.Method == http.MethodGet {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		s.note(host+" "+r.UserAgent(), began)
	}
}

func (s *Server) note(who string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before, known := s.scrapers[who]; known {
		s.scrapers[who] = scraper{at, max(before.interval, at.Sub(before.last))}
	} else if len(s.scrapers) < maxScrapers {
		s.scrapers[who] = scraper{last: at}
	}
	s.latest = at
	select {
	case s.scraped <- struct{}{}:
	default:
	}
}

// ScrapeTimeout returns the longest that AwaitScrape would wait.
func (s *Server) ScrapeTimeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := shortestWait
	for _, scraper := range s.scrapers {
		wait = max(wait, scraper.interval*3/2)
	}
	return min(wait, longestWait).Round(time.Second)
}

// AwaitScrape waits, for up to ScrapeTimeout, until every regular scraper has fetched the current figures.
func (s *Server) AwaitScrape(ctx context.Context) {
	since := time.Now()
	ctx, cancel := context.WithTimeout(ctx, s.ScrapeTimeout())
	defer cancel()
	for ctx.Err() == nil && !s.scrapedSince(since) {
		select {
		case <-s.scraped:
		case <-ctx.Done():
		}
	}
}

func (s *Server) scrapedSince(since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, scraper := range s.scrapers {
		gone := since.Sub(scraper.last) > 2*scraper.interval
		if !gone && scraper.last.Before(since) {
			return false
		}
	}
	return !s.latest.Before(since)
}

// Close stops serving, once the scrapes under way have been answered.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

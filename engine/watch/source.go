package watch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/stats"
)

const threads = "threads"

// A Source is something to watch. It keeps its last sample, so it serves one Watcher.
type Source struct {
	text, name string
	sample     func(context.Context) ([]stats.Reading, error)
	local      bool            // processes of this machine
	transport  *http.Transport // of an endpoint
	remote     *remote
}

// Parse reads a source: pid:123, name:nginx or just nginx, each:daprd, localhost, any of
// those after ssh://HOST/, or the URL of a Prometheus endpoint, which may name further
// metrics after a #.
func Parse(text string) (Source, error) {
	text = strings.TrimSpace(text)
	source, err := parse(text)
	if source.text == "" {
		source.text = text
	}
	return source, err
}

func parse(text string) (Source, error) {
	kind, rest, _ := strings.Cut(text, ":")
	if _, err := strconv.Atoi(text); err == nil {
		kind, rest = "pid", text
	}
	switch kind = strings.ToLower(kind); {
	case kind == "http", kind == "https":
		return endpointSource(text)
	case kind == "ssh":
		return remoteSource(text)
	case text == localhost:
		return hostSource(), nil
	case kind == "pid":
		pid, err := strconv.ParseInt(rest, 10, 32)
		if err != nil || pid <= 0 {
			return Source{}, errors.New("a process id is a positive number, as in pid:123")
		}
		return pidSource(int32(pid)), nil
	case kind == "name" && rest != "":
		return nameSource(rest), nil
	case kind == "each" && rest != "":
		return eachSource(rest), nil
	case text != "" && !strings.ContainsAny(text, ":/"):
		return nameSource(text), nil
	}
	return Source{}, errors.New("give pid:123, name:nginx, each:daprd, ssh://host/nginx or a Prometheus endpoint such as http://host:9090/metrics")
}

// SetTLS sets which certificates an https endpoint may have. Call it before the first sample.
func (s Source) SetTLS(config *tls.Config) {
	if s.transport != nil {
		s.transport.TLSClientConfig = config.Clone()
	}
}

// Check samples the source once, so that a mistake can be pointed out before it is watched.
// It waits for a login until ctx ends.
func (s Source) Check(ctx context.Context) error {
	if s.remote == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sampleTimeout)
		defer cancel()
	}
	if _, err := s.sample(ctx); err != nil {
		return fmt.Errorf("cannot watch %s: %w", s.name, err)
	}
	return nil
}

// Close ends the login of a source that has been checked and will not be watched.
func (s Source) Close() {
	if s.remote != nil {
		s.remote.close()
	}
}

//go:build !linux

package watch

import (
	"context"

	"github.com/knee/knee/engine/stats"
)

// OwnConnections has no readings on this system.
func OwnConnections(int) Source {
	return Source{text: "tcp:", name: "knee", sample: func(context.Context) ([]stats.Reading, error) { return nil, nil }}
}

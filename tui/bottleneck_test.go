package tui

import (
	"testing"

	"github.com/knee/knee/engine/stats"
)

func TestAScaleFitsFractions(t *testing.T) {
	for _, unit := range []stats.Unit{stats.Count, stats.Seconds, stats.Share} {
		if top := resourceScale(unit, 0.08).High; top < 0.08 || top > 0.16 {
			t.Errorf("0.08 in %s is drawn on a scale up to %v", unit, top)
		}
	}
}

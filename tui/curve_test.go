package tui

import (
	"testing"

	"github.com/knee/knee/engine"
)

func TestStepsThatOnlyListenShowNoRate(t *testing.T) {
	play(t, scene{rate: 500, dress: func(now *engine.Snapshot) { now.Targets[0].ListenOnly = true }}, func(r rig) {
		r.wait(3)
		r.open("curve")
		r.expect("steps")
		r.expectNo("delivered", "by deliveries")
		if got := r.stepRow(r.targets()[0], 0, 99, 20)[1]; got[0].Text != nothing[0].Text {
			r.Errorf("its rate is %v", got)
		}
	})
}

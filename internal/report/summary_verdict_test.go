package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/knee/knee/engine/search"
)

func TestTheAnswerAsAMultipleOfTheBusiestMinute(t *testing.T) {
	found := search.Found
	for want, answer := range map[string]Search{
		"3.2 times your busiest minute, which had 100/s": {Verdict: found, By: "rate", Capacity: 329},
		"0.99 times":       {Verdict: found, By: "rate", Capacity: 99.9},
		"at least 5 times": {Verdict: search.AtLeast, By: "rate", Capacity: 500},
		"2.5 times":        {Verdict: found, By: "users", Capacity: 40, Step: 2, Trials: []Trial{{Step: 1, Rate: 90}, {Step: 2, Rate: 250}}},
	} {
		r, b := &Report{Search: &answer}, panel{}
		r.Settings.Add("busiest-minute", "6000/m")
		if r.sayHeadroom(&b); !strings.Contains(fmt.Sprint(b), want) {
			t.Errorf("got %v, want %s", b, want)
		}
	}
}

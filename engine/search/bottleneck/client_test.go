package bottleneck

import "testing"

func TestRefusalsInEachProtocolsWords(t *testing.T) {
	for text, want := range map[string][2]bool{
		"HTTP 429":                         {true, false},
		"throttled: HTTP 429 on REST send": {true, false},
		"gRPC Unavailable: the reply is HTTP 429, not gRPC": {true, false},
		"gRPC Unavailable: the reply is HTTP 503, not gRPC": {false, true},
		"gRPC NotFound: no order 429 or 503":                {},
	} {
		if got := [2]bool{tooMany.MatchString(text), unavailable.MatchString(text)}; got != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
}

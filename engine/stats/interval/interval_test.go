package interval

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestStudentAgreesWithTheTables(t *testing.T) {
	for _, c := range [][3]float64{{0.05, 1, 12.706}, {0.05, 9, 2.262}, {0.01, 9, 3.250}, {0.001, 4, 8.610}, {0.05, 1000, 1.962}} {
		if got := student(c[0], c[1]); math.Abs(got-c[2]) > 0.001 {
			t.Errorf("t(%v, %v) = %v, want %v", c[0], c[1], got, c[2])
		}
	}
}

// The example of Newcombe's paper of 1998: 56/70 less 48/80 lies between 0.0524 and 0.3339.
func TestSharesAgreeWithNewcombe(t *testing.T) {
	got := Shares(Proportion{Count: Count{48, 80}}, Proportion{Count: Count{56, 70}}, 0.05).Difference
	if math.Abs(got.Low-0.0524) > 1e-4 || math.Abs(got.High-0.3339) > 1e-4 {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsInBurstsCountForLess(t *testing.T) {
	share := func(errors ...float64) (s Proportion) {
		for _, n := range errors {
			s.Some, s.Of, s.Parts = s.Some+n, s.Of+1000, append(s.Parts, Count{n, 1000})
		}
		return s
	}
	if !Shares(share(20, 20, 20, 20, 20), share(40, 40, 40, 40, 40), 0.01).Measurable() {
		t.Error("steady errors that doubled were taken for noise")
	}
	if Shares(share(100, 0, 0, 0, 0), share(0, 100, 0, 100, 0), 0.01).Measurable() {
		t.Error("two bursts against one were taken for a finding")
	}
}

func TestOneStallIsNoFinding(t *testing.T) {
	calm := Measurement{10, []float64{10, 10, 10, 10, 10, 10, 10, 10, 10, 10}}
	if c := Blocks(calm, Measurement{200, []float64{10, 10, 10, 300, 10, 10, 10, 10, 10, 10}}, 10, 0.01); c.Measurable() || c.Ratio.High < 20 {
		t.Errorf("got %+v", c)
	}
	if c := Blocks(calm, Measurement{110, []float64{20, 30, 40, 50, 60, 70, 80, 90, 100, 110}}, 10, 0.01); !c.Measurable() {
		t.Errorf("a growing backlog was taken for noise: %+v", c)
	}
}

func TestRepeatsCoverTheTruth(t *testing.T) {
	random, missed, alone := rand.New(rand.NewPCG(1, 2)), 0, 0
	draw := func(n int, level float64) (values []float64) {
		for range n {
			values = append(values, level*math.Exp(0.1*random.NormFloat64()))
		}
		return values
	}
	const trials = 2000
	for i := range trials {
		if r := Repeats(draw(1+i%5, 10), draw(3, 12), 0.05).Ratio; r.Low > 1.2 || r.High < 1.2 {
			missed++
		}
		if low, high, _ := OfRepeats(draw(3, 10)); low > 10 || high < 10 {
			alone++
		}
	}
	if missed > trials*0.05 || alone > trials*0.06 {
		t.Errorf("%d and %d of %d intervals missed", missed, alone, trials)
	}
}

func TestOneBurstOfErrorsIsNoFinding(t *testing.T) {
	of := func(errors ...float64) (s Proportion) {
		for _, some := range errors {
			s.Some, s.Of, s.Parts = s.Some+some, s.Of+500, append(s.Parts, Count{some, 500})
		}
		return s
	}
	clean := of(0, 0, 0, 0, 0)
	if Shares(clean, of(0, 0, 0, 0, 400), 0.01).Measurable() || !Shares(clean, of(9, 12, 8, 11, 10), 0.01).Measurable() {
		t.Error("one stalled repeat should decide nothing, and errors in every repeat should")
	}
}

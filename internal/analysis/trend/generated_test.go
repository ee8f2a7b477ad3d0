package trend

import (
	"math"
	"math/rand/v2"
	"testing"
)

// generated is a curve of known shape, in MiB, as the recorder would sample it.
type generated struct {
	times, values []float64
	// lasting is its true rate, and room what its warm-up has yet to add.
	lasting, room float64
}

// generate makes a run of a minute to a week: a level, noise, often a saw-tooth, and the given shares of growth.
func generate(seed uint64, leak, warmUp, decay float64) generated {
	random := rand.New(rand.NewPCG(seed, 15))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	length, level, noise := between(60, 7*24*3600), between(200, 2000), between(0.5, 10)
	tooth, period := between(5, 200)*float64(random.IntN(2)), between(0.5, length/12)
	growth := between(150, 1500)
	g := generated{lasting: leak * growth / length, room: warmUp * growth * math.Exp(-1/decay)}
	// The recorder's ticks, of which it writes one in each 300th of the run so far.
	for now, written := 0.0, -1.0; now < length; now += min(max(now/150, 0.1), 1) * (1 + random.Float64()/20) {
		if now-written < now/300 {
			now += max((written*300/299-now)-1, 0)
			continue
		}
		value := level + g.lasting*now - warmUp*growth*math.Expm1(-now/(decay*length)) + noise*random.ExpFloat64() + tooth*math.Mod(now/period, 1)
		g.times, g.values, written = append(g.times, now), append(g.values, value), now
	}
	return g
}

func (g generated) trend() Trend { return Of(g.times, g.values, 0, 1) }

// isLeak is what would get a forecast in a line.
func isLeak(t Trend) bool { return t.Ongoing && t.Growth >= 32 && t.Outlook.Shape == Lasting }

func (r Range) holds(value float64) bool { return r.Low <= value && value <= r.High }

func TestGeneratedCurves(t *testing.T) {
	const runs = 1000
	for name, c := range map[string]struct {
		leak, warmUp, decay float64
		isRight             func(generated, Trend) bool
		wanted              float64
	}{
		"a level is no leak":          {0, 0, 1, func(_ generated, t Trend) bool { return !t.Ongoing || t.Growth < 32 }, 0.99},
		"a warm-up is no leak":        {0, 1, 0.1, func(_ generated, t Trend) bool { return !isLeak(t) }, 0.99},
		"a filling cache is no leak":  {0, 1, 0.35, func(_ generated, t Trend) bool { return !isLeak(t) }, 0.99},
		"a leak is found":             {1, 0, 1, func(_ generated, t Trend) bool { return isLeak(t) }, 0.98},
		"also after a warm-up":        {1, 1, 0.1, func(_ generated, t Trend) bool { return t.Ongoing && t.Outlook.Shape != Levelling }, 0.98},
		"its rate is in range":        {1, 0, 1, func(g generated, t Trend) bool { return t.Outlook.Rate.holds(g.lasting) }, 0.9},
		"its rate after a warm-up":    {1, 1, 0.1, func(g generated, t Trend) bool { return t.Outlook.Rate.holds(g.lasting) }, 0.9},
		"a cache's level is in range": {0, 1, 0.5, func(g generated, t Trend) bool { return t.Outlook.Room.holds(g.room) }, 0.9},
	} {
		var right float64
		for seed := range uint64(runs) {
			if g := generate(seed, c.leak, c.warmUp, c.decay); c.isRight(g, g.trend()) {
				right++
			}
		}
		if t.Logf("%s: %.1f%%", name, 100*right/runs); right < c.wanted*runs {
			t.Errorf("%s in %.0f of %d curves, want %.0f%%", name, right, runs, 100*c.wanted)
		}
	}
}

// Four steps of a fine-tune, of which the first makes the optimizer's state.
func TestFewTallTeethNeedRisingPeaks(t *testing.T) {
	for leak, isGrowing := range map[float64]bool{0: false, 40: true} {
		g := generated{}
		for step, trough := range []float64{0, 230, 260, 335, 345} {
			peak := min(470+230*float64(step), 700)
			for i := range 40 {
				rise := 1 - math.Abs(float64(i)-20)/20
				g.times = append(g.times, float64(len(g.times)))
				g.values = append(g.values, trough+rise*(peak-trough)+leak*float64(step))
			}
		}
		if got := g.trend(); got.Ongoing != isGrowing {
			t.Errorf("with a leak of %v a step, got %+v", leak, got)
		}
	}
}

func TestUsualGoesByTime(t *testing.T) {
	g := generated{}
	for now := 0.1; now < 6*3600; now += max(now/300, 0.1) {
		g.times, g.values = append(g.times, now), append(g.values, 2000*min(now/1800, 1))
	}
	if got := Usual(g.times, g.values); got != 2000 {
		t.Errorf("a job that stands at 2000 for eleven twelfths of its time is usually at %.0f", got)
	}
}

package trend

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// sampled gives a shape, a function of the share of the run, at ten samples a second for ten seconds.
func sampled(shape func(x float64) float64) (times, values []float64) {
	for i := range 101 {
		times, values = append(times, float64(i)/10), append(values, shape(float64(i)/100))
	}
	return times, values
}

func teeth(count, height, x float64) float64 {
	_, part := math.Modf(x * count * 0.999)
	return height * part
}

func after(at, size, x float64) float64 {
	if x >= at {
		return size
	}
	return 0
}

func TestLeaksAreOngoingGrowth(t *testing.T) {
	for name, leak := range map[string]struct {
		shape func(x float64) float64
		want  float64
	}{
		"even":               {func(x float64) float64 { return 300 * x }, 300},
		"in five steps":      {func(x float64) float64 { return 60 * math.Floor(5.5*x) }, 300},
		"on top of a load":   {func(x float64) float64 { return after(0.2, 2000, x) + 200*x }, 200},
		"freed at the end":   {func(x float64) float64 { return 300*x - after(0.93, 300*x, x) }, 280},
		"starting late":      {func(x float64) float64 { return 1000 * max(x-0.75, 0) }, 250},
		"speeding up":        {func(x float64) float64 { return 300 * x * x }, 300},
		"under a saw-tooth":  {func(x float64) float64 { return 200*x + teeth(7, 150, x) }, 180},
		"with a spike":       {func(x float64) float64 { return 300*x + after(0.5, 900, x) - after(0.53, 900, x) }, 300},
		"caught in realloc":  {func(x float64) float64 { return 300*x - after(0.9, 300*x, x) + after(0.905, 300*x, x) }, 300},
		"after a large free": {func(x float64) float64 { return 500 - after(0.15, 500, x) + 300*x }, 255},
	} {
		times, values := sampled(leak.shape)
		got := Of(times, values, 0, 1)
		if !got.Ongoing || math.Abs(got.Growth-leak.want) > 0.2*leak.want {
			t.Errorf("%s: got %+v, want ongoing growth of about %v", name, got, leak.want)
		}
	}
}

func TestHealthyShapesDoNotGrow(t *testing.T) {
	for name, shape := range map[string]func(x float64) float64{
		"level":              func(float64) float64 { return 500 },
		"one late load":      func(x float64) float64 { return after(0.8, 400, x) },
		"two loads":          func(x float64) float64 { return after(0.2, 300, x) + after(0.75, 300, x) },
		"a slow late load":   func(x float64) float64 { return 3000 * min(max(x-0.7, 0), 0.12) },
		"a cache that fills": func(x float64) float64 { return 600 * min(x, 0.5) },
		"a cache that slows": func(x float64) float64 { return 300 * (1 - math.Exp(-6*x)) },
		"two teeth":          func(x float64) float64 { return teeth(2, 300, x) },
		"five teeth":         func(x float64) float64 { return teeth(5, 300, x) },
		"teeth cut short":    func(x float64) float64 { return teeth(4.6, 300, x) },
		"teeth out of step":  func(x float64) float64 { return teeth(19.7, 300, x) },
		"a spike":            func(x float64) float64 { return after(0.8, 900, x) - after(0.84, 900, x) },
		"falling":            func(x float64) float64 { return 300 - 300*x },
	} {
		times, values := sampled(shape)
		if got := Of(times, values, 0, 1); got.Ongoing && got.Growth > 32 {
			t.Errorf("%s: got %+v, want no ongoing growth", name, got)
		}
	}
}

func TestAStepBetweenDistantSamplesIsNoGrowth(t *testing.T) {
	for _, missed := range []int{5, 15, 30} {
		withGap := func(shape func(x float64) float64) Trend {
			times, values := sampled(shape)
			return Of(slices.Delete(times, 100-missed, 100), slices.Delete(values, 100-missed, 100), 0, 1)
		}
		if got := withGap(func(x float64) float64 { return after(0.02, 100, x) + after(1, 900, x) }); got.Ongoing {
			t.Errorf("a step in a gap of %d samples: got %+v, want no ongoing growth", missed, got)
		}
		if got := withGap(func(x float64) float64 { return 300 * x }); !got.Ongoing || math.Abs(got.Growth-300) > 1 {
			t.Errorf("a leak with a gap of %d samples: got %+v, want ongoing growth of 300", missed, got)
		}
	}
}

func TestNoiseIsNotGrowth(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		times, values := sampled(func(float64) float64 { return 200 * random.Float64() })
		if got := Of(times, values, 0, 1); got.Ongoing && got.Growth > 32 {
			t.Errorf("seed %d: got %+v from noise", seed, got)
		}
	}
}

// A floor proves only what lies under the last trough, so it understates a noisy leak, and must never overstate it.
func TestALeakShowsThroughNoise(t *testing.T) {
	var growths []float64
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		times, values := sampled(func(x float64) float64 { return 300*x + 80*random.Float64() })
		got := Of(times, values, 0, 1)
		if growths = append(growths, got.Growth); !got.Ongoing || got.Growth > 300+80 {
			t.Errorf("seed %d: got %+v, want ongoing growth of at most the leak and its noise", seed, got)
		}
	}
	if median := Median(growths); math.Abs(median-300) > 30 {
		t.Errorf("the median growth is %v, want about 300", median)
	}
}

func TestRateIsTheRecentOne(t *testing.T) {
	times, values := sampled(func(x float64) float64 { return 100*x + 200*max(x-0.5, 0) })
	if got := Of(times, values, 0, 1).Rate; math.Abs(got-30) > 1 {
		t.Errorf("rate %v a second, want 30", got)
	}
}

func TestARiseThatStoppedSaysWhen(t *testing.T) {
	times, values := sampled(func(x float64) float64 { return 600 * min(x, 0.5) })
	if got := Of(times, values, 0, 1); got.Ongoing || math.Abs(got.Growth-300) > 1 || math.Abs(got.Settled-5) > 0.2 {
		t.Errorf("got %+v, want 300 that settled at 5 s", got)
	}
}

func TestTooFewSamples(t *testing.T) {
	for _, times := range [][]float64{nil, {1}, {1, 1}} {
		if got := Of(times, times, 0, 1); got.Growth != 0 || got.Ongoing {
			t.Errorf("%v: got %+v", times, got)
		}
	}
}

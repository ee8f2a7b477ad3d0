package guard

import (
	"math"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/units"
)

const (
	mib  = float64(units.MiB)
	gib  = float64(units.GiB)
	size = 8 * gib
)

var (
	byDefault = policy{grace: 30, trusted: 240}
	withGrace = policy{grace: 20, trusted: 20}
)

// timeline gives a job's memory, that of others under the same limit, and mapped files, at a time.
type timeline func(t float64) (own, others, mapped float64)

func alone(bytes func(t float64) float64) timeline {
	return func(t float64) (float64, float64, float64) { return bytes(t), 0, 0 }
}

func leak(start, rate float64) timeline {
	return alone(func(t float64) float64 { return start + rate*t })
}

func load(bytes, seconds float64) timeline {
	return alone(func(t float64) float64 { return bytes * min(t/seconds, 1) })
}

// follow reads a timeline as often as the policy asks, and returns when each stage was first reached, or +Inf.
func follow(p policy, job timeline, seconds float64) (first [needsKill + 1]float64, readings int) {
	for stage := range first {
		first[stage] = math.Inf(1)
	}
	for t := 0.001; t < seconds && math.IsInf(first[needsKill], 1); readings++ {
		own, others, mapped := job(t)
		a := p.assess(t, reading{Limit: limit.Limit{Bytes: int64(size)}, used: int64(own + others + mapped), own: int64(own + mapped), mapped: int64(mapped)})
		for stage := far; stage <= a.stage; stage++ {
			first[stage] = min(first[stage], t)
		}
		t += a.wait.Seconds()
	}
	return first, readings
}

func TestJobsThatFitAreNeverSignaled(t *testing.T) {
	for name, job := range map[string]timeline{
		"one burst to 90%":        load(0.9*size, 1),
		"a load of 10 s to 85%":   load(0.85*size, 10),
		"a load of 3 min to 85%":  load(0.85*size, 180),
		"a load that quickens":    alone(func(t float64) float64 { return 0.85 * size * math.Pow(min(t/20, 1), 2) }),
		"a slow creep to 97%":     alone(func(t float64) float64 { return min(0.9*size+t*mib/2, 0.97*size) }),
		"a saw-tooth up to 86%":   alone(func(t float64) float64 { return (0.3 + 0.56*math.Mod(t, 40)/40) * size }),
		"three steps up to 90%":   alone(func(t float64) float64 { return 0.3 * size * min(math.Ceil(t/50), 3) }),
		"mapped pages, soon shed": func(t float64) (float64, float64, float64) { return gib, 0, 2 * size * max(math.Mod(t, 1)-0.5, 0) },
		"another program's leak":  func(t float64) (float64, float64, float64) { return gib, min(t*100*mib, size-gib), 0 },
	} {
		if first, _ := follow(byDefault, job, 2000); !math.IsInf(first[needsSignal], 1) {
			t.Errorf("%s: signaled after %.1f s", name, first[needsSignal])
		}
	}
}

func TestAGivenGraceDoesNotMakeAShorterLoadALeak(t *testing.T) {
	if first, _ := follow(withGrace, load(0.8*size, 15), 100); !math.IsInf(first[needsSignal], 1) {
		t.Errorf("signaled after %.1f s", first[needsSignal])
	}
}

func TestALeakGetsItsGraceAndIsKilledBelowTheLimit(t *testing.T) {
	stairs := alone(func(t float64) float64 { return gib + 20*mib*math.Floor(t/5) })
	underTeeth := alone(func(t float64) float64 { return gib + 5*mib*t + gib*math.Mod(t, 4)/4 })
	for name, c := range map[string]struct {
		policy      policy
		job         timeline
		least, most float64 // seconds from the signal to the kill
	}{
		"slow, by default":       {byDefault, leak(gib, 10*mib), 30, 45},
		"in stairs":              {byDefault, stairs, 25, 70},
		"under a saw-tooth":      {byDefault, underTeeth, 25, 70},
		"with a given grace":     {withGrace, leak(gib, 100*mib), 20, 24},
		"too young for it all":   {byDefault, leak(0, 500*mib), 1, 3},
		"as fast as pages fault": {byDefault, leak(0, 8*gib), 0.01, 0.1},
	} {
		first, _ := follow(c.policy, c.job, 5000)
		if grace := first[needsKill] - first[needsSignal]; !(grace >= c.least && grace <= c.most) {
			t.Errorf("%s: %.2f s from the signal to the kill, want %v to %v", name, grace, c.least, c.most)
		}
		if own, _, _ := c.job(first[needsKill]); own >= size || own < 0.9*size {
			t.Errorf("%s: killed at %.1f%% of the limit", name, 100*own/size)
		}
		if first[needsRelief] >= first[needsSignal] {
			t.Errorf("%s: relief at %.2f s did not come before the signal at %.2f s", name, first[needsRelief], first[needsSignal])
		}
	}
}

func TestWhoeverCannotBeSparedIsStopped(t *testing.T) {
	for name, job := range map[string]timeline{
		"one of 64 ranks that all leak":          func(t float64) (float64, float64, float64) { return t * mib, 63 * t * mib, 0 },
		"the largest, while another leaks":       func(t float64) (float64, float64, float64) { return 6 * gib, t * 50 * mib, 0 },
		"mapped pages that stay":                 func(t float64) (float64, float64, float64) { return gib, 0, t * 50 * mib },
		"mapped pages, beside whymem's own heap": func(t float64) (float64, float64, float64) { return mib, t * mib / 10, t * 50 * mib },
		"mapped pages that come fast and stay":   func(t float64) (float64, float64, float64) { return gib, 0, t * 2 * gib },
	} {
		first, _ := follow(byDefault, job, 2000)
		if own, others, mapped := job(first[needsKill]); !(own+others+mapped < size) {
			t.Errorf("%s: killed after %.1f s", name, first[needsKill])
		}
	}
}

func TestReadingsQuickenOnlyNearTheLimit(t *testing.T) {
	first, distant := follow(byDefault, load(gib, 1), 100)
	_, near := follow(byDefault, load(0.9*size, 1), 100)
	if !math.IsInf(first[needsRelief], 1) || distant > 410 || near < 2*distant {
		t.Errorf("%d readings far from the limit and %d near it; relief after %v s", distant, near, first[needsRelief])
	}
}

func TestTheHistoryStaysSmall(t *testing.T) {
	var h history
	for i := range 50 * maxPoints {
		h.add(float64(i)/10, int64(i)*1000)
	}
	if rate := h.steadyRate(960); len(h.points) > maxPoints || len(h.recent) > 4 || math.Abs(rate-10_000) > 100 {
		t.Errorf("%d points and %d readings give %.0f bytes a second", len(h.points), len(h.recent), rate)
	}
}

package trend

import (
	"math/rand/v2"
	"testing"
)

// aWeek has the recorder's times, which are further and further apart, and skewed noise of about 100 on a leak.
func aWeek(seed uint64, growth float64) (times, values []float64) {
	const week = 7 * 24 * 3600
	random := rand.New(rand.NewPCG(seed, 0))
	for now := 0.1; now < week; now += max(now/300, 0.1) {
		value := growth * now / week
		for range 4 {
			value += 50 * random.ExpFloat64()
		}
		times, values = append(times, now), append(values, value)
	}
	return times, values
}

func TestNoiseNeitherMakesNorHidesAWeeksLeak(t *testing.T) {
	for seed := range uint64(100) {
		if times, values := aWeek(seed, 0); Of(times, values, 0, 1).Growth > 0 {
			t.Errorf("seed %d: noise alone gave %+v", seed, Of(times, values, 0, 1))
		}
		times, values := aWeek(seed, 2000)
		if got := Of(times, values, 0, 1); !got.Ongoing || got.Growth < 1500 || got.Growth > 2400 {
			t.Errorf("seed %d: a leak of 2000 gave %+v", seed, got)
		}
	}
}

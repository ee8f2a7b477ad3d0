package recordtest

import "whymem/internal/units"

// Curve gives a size in MiB, or a count, at each time. A nil one is always 0.
type Curve = func(seconds float64) float64

// Level never changes.
func Level(value float64) Curve { return func(float64) float64 { return value } }

// Ramp changes at one rate for ever.
func Ramp(start, perSecond float64) Curve {
	return func(time float64) float64 { return start + perSecond*time }
}

// Rise goes evenly from 0 to a value between two times, and stays there.
func Rise(value, from, to float64) Curve {
	return func(time float64) float64 { return value * min(max((time-from)/(to-from), 0), 1) }
}

// Pulse has a value from one time until just before another, and is otherwise 0.
func Pulse(value, from, to float64) Curve {
	return func(time float64) float64 {
		if time < from || time >= to {
			return 0
		}
		return value
	}
}

// Sum adds curves.
func Sum(curves ...Curve) Curve {
	return func(time float64) (sum float64) {
		for _, curve := range curves {
			sum += valueAt(curve, time)
		}
		return sum
	}
}

func valueAt(curve Curve, time float64) float64 {
	if curve == nil {
		return 0
	}
	return curve(time)
}

func bytesAt(curve Curve, time float64) int64 { return int64(valueAt(curve, time) * units.MiB) }

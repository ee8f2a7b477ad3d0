package trend

import "math"

// The rises of a floor, in equal times, are fitted with a lasting rate plus one that decays. Every such curve that fits
// about as well as the best is possible, and their spread is the doubt.

// Shape says how growth goes on.
type Shape int

// The shapes.
const (
	// Lasting growth has a rate that does not fall, whatever warm-up came before.
	Lasting Shape = iota
	// Levelling growth slows towards a level that the run already shows.
	Levelling
	// Slowing growth may level off or not. The run is too short to tell.
	Slowing
)

const (
	// A curve is possible unless its misfit is this many variances above the best one's: about two and a half
	// standard errors.
	possibleMisfit = 6.5
	// A level is stated only if its curve is within this many, since a slow leak may lie under it.
	likelyMisfit = 3
	// The times in which a decaying rate falls by e, as shares of the run, and the steps between them.
	fastestDecay, slowestDecay, decayStep = 0.04, 4.0, 1.15
	// Growth levels off within sight if it decays within this share of the run.
	levellingDecay = 1.0
	// A rate that falls by less than this share in the whole run is lasting: no real job keeps an even pace.
	evenPace = 0.3
	// For the same reason no forecast is surer than this share.
	leastDoubt = 0.1
)

// Range is a likely value between the least and the most that the evidence allows.
type Range struct{ Low, Likely, High float64 }

func (r *Range) include(value float64) { r.Low, r.High = min(r.Low, value), max(r.High, value) }

func (r Range) withLeastDoubt() Range {
	return Range{max(min(r.Low, r.Likely*(1-leastDoubt)), 0), r.Likely, max(r.High, r.Likely*(1+leastDoubt))}
}

// Outlook is what may follow ongoing growth.
type Outlook struct {
	Shape Shape
	// Rate is per second, at the end. Room is how much more Levelling or Slowing growth adds, if it goes on slowing so.
	Rate, Room Range
	// Seconds is how long it has been seen to grow.
	Seconds float64
}

// curve has a rise of lasting + decaying*exp(-i/decay) in the part i.
type curve struct{ lasting, decaying, decay, misfit float64 }

func (c curve) at(part float64) float64 { return c.lasting + c.decaying*math.Exp(-part/c.decay) }

// room is the sum of the decaying rises after the run.
func (c curve) room() float64 { return c.decaying * math.Exp(-parts/c.decay) / -math.Expm1(-1/c.decay) }

func (c curve) measured(rises []float64) curve {
	for i, rise := range rises {
		c.misfit += math.Pow(rise-c.at(float64(i)), 2)
	}
	return c
}

// fit returns the curves of least squares with a given decay: one without a lasting rate, and one that may have it.
func fit(rises []float64, decay float64) (alone, both curve) {
	var x, xx, xy float64
	for i, rise := range rises {
		weight := math.Exp(-float64(i) / decay)
		x, xx, xy = x+weight, xx+weight*weight, xy+weight*rise
	}
	alone = curve{decaying: xy / xx, decay: decay}.measured(rises)
	decaying := max((parts*xy-x*sum(rises))/(parts*xx-x*x), 0)
	if both = (curve{lasting: (sum(rises) - decaying*x) / parts, decaying: decaying, decay: decay}); both.lasting < 0 {
		return alone, alone
	}
	return alone, both.measured(rises)
}

// outlookOf takes the rises in equal parts of some seconds.
func outlookOf(rises []float64, seconds float64) Outlook {
	even := curve{lasting: sum(rises) / parts, decay: 1}.measured(rises)
	best, bestAlone := even, curve{misfit: math.Inf(1)}
	var alones, boths []curve
	for decay := fastestDecay * parts; decay <= slowestDecay*parts; decay *= decayStep {
		alone, both := fit(rises, decay)
		alones, boths = append(alones, alone), append(boths, both)
		if both.misfit < best.misfit {
			best = both
		}
		if alone.misfit < bestAlone.misfit {
			bestAlone = alone
		}
	}
	const unknowns = 3
	// A curve without any noise would rule out all others, even its neighbours in the steps of decay.
	variance := max(best.misfit/(parts-unknowns), leastDoubt*leastDoubt*even.lasting*even.lasting)
	isPossible := func(c curve) bool { return c.misfit <= best.misfit+possibleMisfit*variance }
	chosen, others, outlook := best, boths, Outlook{Seconds: seconds}
	switch {
	case isPossible(even) || best.at(parts) >= (1-evenPace)*best.at(0):
		chosen, others = even, nil
		// Growth that speeds up goes on at its later rate.
		if late := sum(rises[parts/2:]) / (parts / 2); late > even.lasting {
			chosen, others = curve{lasting: late, decay: 1}, []curve{even}
		}
	case isPossible(bestAlone):
		chosen, others, outlook.Shape = bestAlone, alones, Levelling
		if bestAlone.misfit > best.misfit+likelyMisfit*variance {
			outlook.Shape = Slowing
		}
	}
	rate, room := chosen.at(parts), chosen.room()
	if outlook.Shape == Lasting {
		rate = chosen.lasting
	}
	outlook.Rate, outlook.Room = Range{rate, rate, rate}, Range{room, room, room}
	for _, c := range others {
		switch {
		case !isPossible(c):
		case outlook.Shape == Lasting:
			outlook.Rate.include(c.lasting)
			outlook.Rate.include(c.at(parts))
		case c.decay > levellingDecay*parts:
			outlook.Shape = Slowing
			fallthrough
		default:
			outlook.Room.include(c.room())
		}
	}
	doubt := math.Sqrt(possibleMisfit * variance / parts)
	outlook.Rate.include(rate - doubt)
	outlook.Rate.include(rate + doubt)
	perSecond := parts / seconds
	outlook.Rate = Range{outlook.Rate.Low * perSecond, rate * perSecond, outlook.Rate.High * perSecond}.withLeastDoubt()
	outlook.Room = outlook.Room.withLeastDoubt()
	return outlook
}

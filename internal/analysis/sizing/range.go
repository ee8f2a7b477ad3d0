package sizing

// Range is a likely value between the least and the most that the evidence allows.
type Range struct{ Low, Likely, High float64 }

func exactly(value float64) Range { return Range{value, value, value} }

func (r Range) plus(other Range) Range {
	return Range{r.Low + other.Low, r.Likely + other.Likely, r.High + other.High}
}

func (r Range) times(factor float64) Range {
	low, high := r.Low*factor, r.High*factor
	return Range{min(low, high), r.Likely * factor, max(low, high)}
}

func (r Range) atLeast(value float64) Range {
	return Range{max(r.Low, value), max(r.Likely, value), max(r.High, value)}
}

func (r Range) atMost(most Range) Range {
	return Range{min(r.Low, most.Low), min(r.Likely, most.Likely), min(r.High, most.High)}
}

// around is a range that holds a likely value and a second estimate of it, with a margin at each end.
func around(likely, other, margin float64) Range {
	return Range{min(likely, other) * (1 - margin), likely, max(likely, other) * (1 + margin)}
}

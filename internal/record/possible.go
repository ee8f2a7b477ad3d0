package record

// longestRun is 30 years. Sums and differences of such times stay finite, and fit a time.Duration.
const longestRun = 1e9

func isTime(seconds ...float64) bool {
	for _, s := range seconds {
		if s < 0 || s > longestRun {
			return false
		}
	}
	return true
}

// isPossible is false of a line with a time that no clock gave, which counts as damage. Sizes need no such check,
// since every integer is finite.
func (l Line) isPossible() bool {
	return (l.Tick == nil || isTime(l.Tick.Time)) &&
		(l.Sample == nil || isTime(l.Sample.Time)) &&
		(l.Header == nil || l.Header.Attached == nil || isTime(l.Header.Attached.Age)) &&
		(l.Blame == nil || isTime(l.Blame.Time)) &&
		(l.Census == nil || isTime(l.Census.Time, l.Census.Pause)) &&
		(l.Refusal == nil || isTime(l.Refusal.Time)) &&
		(l.Action == nil || isTime(l.Action.Time)) &&
		(l.Cell == nil || isTime(l.Cell.From, l.Cell.To)) &&
		(l.Suite == nil || isTime(l.Suite.Time)) &&
		(l.End == nil || isTime(l.End.Time)) &&
		(l.Departure == nil || isTime(l.Departure.Time)) &&
		(l.Load == nil || isTime(l.Load.From, l.Load.To, l.Load.To-l.Load.From)) &&
		(l.GPU == nil || l.GPU.isPossible())
}

func (l *GPULine) isPossible() bool {
	return (l.Sample == nil || isTime(l.Sample.Time)) &&
		(l.Torch == nil || isTime(l.Torch.Time)) &&
		(l.Context == nil || isTime(l.Context.Time)) &&
		(l.Failure == nil || isTime(l.Failure.Time)) &&
		(l.Peak == nil || isTime(l.Peak.Time)) &&
		(l.Survivors == nil || isTime(l.Survivors.Time))
}

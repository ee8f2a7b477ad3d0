package ledger

import (
	"cmp"
	"slices"

	"whymem/internal/limit"
	"whymem/internal/record"
)

// Samples this near to the highest are the peak too.
const atPeak = 0.99

// Peak is the job at its highest. Every view takes its figures from here.
type Peak struct {
	// At is the sample that is described, and Reached the first of those before it that are as high.
	At, Reached int
	// Accounts are the ledger's, and those of Burst: the blocks that came and went just before the sample.
	Accounts, Burst []*Account
}

// findPeak chooses among equally high samples one with the most in use, since what is freed may stay resident. Of
// those it takes the last, which has had the most time to be surveyed.
func (l *Ledger) findPeak() Peak {
	if len(l.Times) == 0 {
		return Peak{}
	}
	level, inUse := l.WithBursts(), l.Sum(l.Select(Live, Imported))
	inUse.Add(l.Burst)
	highest := level.Peak()
	for i := range level {
		if level[i] < atPeak*highest {
			inUse[i] = -1
		}
	}
	least := inUse.Peak() - (1-atPeak)*highest
	isPeak := func(i int) bool { return inUse[i] >= max(least, 0) }
	at := len(level) - 1
	for at > 0 && !isPeak(at) {
		at--
	}
	peak := Peak{At: at, Reached: at, Burst: l.burstAt(at)}
	for peak.Reached > 0 && isPeak(peak.Reached-1) {
		peak.Reached--
	}
	peak.Accounts = slices.Concat(l.Accounts, peak.Burst)
	return peak
}

// addGuardsReading counts the level at which --limit stopped the job, which may lie between two samples.
func (l *Ledger) addGuardsReading() {
	if stop := l.FirstAction(record.Signaled); stop != nil && stop.Limit != nil && stop.Limit.Kind == limit.Given && len(l.Times) > 0 {
		if usage, at := l.Usage(stop.Limit.Counts), l.Index(stop.Time); float64(stop.Used) > usage.Peak() {
			l.Burst[at] += float64(stop.Used) - usage[at]
		}
	}
}

// WithBursts is the highest that the job was since each sample's predecessor.
func (l *Ledger) WithBursts() Series {
	level := slices.Clone(l.Total)
	level.Add(l.Burst)
	return level
}

// BetweenSamples names a burst that has no line.
const BetweenSamples = "allocated and freed between two samples"

// burstBlame returns nil if a sample has none.
func (l *Ledger) burstBlame(at int) *record.Blame {
	for i := 0; i < len(l.Blames) && l.Burst[at] > 0; i++ {
		if blame := &l.Blames[i]; blame.Topic == record.BurstBlocks && l.Index(blame.Time) == at && l.Members[blame.Process] != nil && len(blame.Sites) > 0 {
			return blame
		}
	}
	return nil
}

// LastOfBurst is the stack that was running at the top of a sample's burst, or 0.
func (l *Ledger) LastOfBurst(at int) record.StackID {
	if blame := l.burstBlame(at); blame != nil {
		return cmp.Or(blame.Last, blame.Sites[0].Stack)
	}
	return 0
}

func (l *Ledger) burstAt(at int) (accounts []*Account) {
	if l.Burst[at] <= 0 {
		return nil
	}
	add := func(key Key, stack record.StackID, share float64) {
		account := &Account{Key: key, Stack: stack, Bytes: l.NewSeries()}
		account.Bytes[at] = share * l.Burst[at]
		accounts = append(accounts, account)
	}
	blame := l.burstBlame(at)
	if blame == nil {
		add(Key{Kind: Live, Name: BetweenSamples}, 0, 1)
		return accounts
	}
	var sum float64
	for _, site := range blame.Sites {
		sum += float64(max(site.Bytes, 1))
	}
	group := l.Members[blame.Process].Group
	for _, site := range blame.Sites {
		origin, _ := OriginOf(l.Frames, site.Stack, group.StarterOf(l.Frames.Stack(site.Stack)))
		add(Key{Kind: Live, Origin: origin, Group: group}, site.Stack, float64(max(site.Bytes, 1))/sum)
	}
	return accounts
}

// Running is the stack of the largest process's main thread at a sample, down to the user's last frame, or 0.
func (l *Ledger) Running(at int) (stack record.StackID) {
	for _, usage := range l.Samples[at].Processes {
		stack = max(stack, usage.Running)
	}
	return stack
}

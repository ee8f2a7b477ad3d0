package ledger

import (
	"slices"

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
	peak := Peak{At: at, Reached: at, Burst: l.BurstAt(at)}
	for peak.Reached > 0 && isPeak(peak.Reached-1) {
		peak.Reached--
	}
	peak.Accounts = slices.Concat(l.Accounts, peak.Burst)
	return peak
}

// WithBursts is the highest that the job was since each sample's predecessor.
func (l *Ledger) WithBursts() Series {
	level := slices.Clone(l.Total)
	level.Add(l.Burst)
	return level
}

// BetweenSamples names a burst that has no line.
const BetweenSamples = "allocated and freed between two samples"

// BurstAt splits a sample's burst into accounts, largest first.
func (l *Ledger) BurstAt(at int) (accounts []*Account) {
	if l.Burst[at] <= 0 {
		return nil
	}
	add := func(key Key, stack record.StackID, share float64) {
		account := &Account{Key: key, Stack: stack, Bytes: l.NewSeries()}
		account.Bytes[at] = share * l.Burst[at]
		accounts = append(accounts, account)
	}
	for _, blame := range l.Blames {
		var sum float64
		for _, site := range blame.Sites {
			sum += float64(site.Bytes)
		}
		if member := l.Members[blame.Process]; blame.Topic == record.BurstBlocks && l.Index(blame.Time) == at && member != nil && sum > 0 {
			for _, site := range blame.Sites {
				origin, _ := OriginOf(l.Frames, site.Stack, member.Group.StarterOf(l.Frames.Stack(site.Stack)))
				add(Key{Kind: Live, Origin: origin, Group: member.Group}, site.Stack, float64(site.Bytes)/sum)
			}
			return accounts
		}
	}
	add(Key{Kind: Live, Name: BetweenSamples}, 0, 1)
	return accounts
}

// Running is the stack of the largest process's main thread at a sample, down to the user's last frame, or 0.
func (l *Ledger) Running(at int) (stack record.StackID) {
	for _, usage := range l.Samples[at].Processes {
		stack = max(stack, usage.Running)
	}
	return stack
}

package ledger

import (
	"strings"

	"whymem/internal/analysis/libraries"
)

// MayBePinned reports whether page-locked memory can be in this account: the driver maps it shared and nameless.
func (a *Account) MayBePinned() bool {
	return a.Kind == Shared && (a.Name == UnsurveyedShared || strings.HasPrefix(a.Path, "/dev/zero"))
}

// trackPinned finds how much of the nameless shared memory is pinned: what torch counts, or what CUDA mapped.
func (b *builder) trackPinned() {
	counts := map[int]*Track{}
	for _, sample := range b.GPU.Torch {
		if counts[sample.Process] == nil {
			counts[sample.Process] = &Track{}
		}
		counts[sample.Process].Add(sample.Time, float64(sample.Pinned))
	}
	b.Pinned = b.NewSeries()
	nameless, mappedByCUDA := b.NewSeries(), b.NewSeries()
	for _, account := range b.Accounts {
		if account.MayBePinned() {
			nameless.Add(account.Bytes)
			if account.CUDA != libraries.NotCUDA {
				mappedByCUDA.Add(account.Bytes)
			}
		}
	}
	for at, sample := range b.Samples {
		var counted float64
		for _, usage := range sample.Processes {
			if count := counts[usage.ID]; count != nil {
				counted += max(count.At(sample.Time), 0)
			}
		}
		b.Pinned[at] = max(min(counted, nameless[at]), mappedByCUDA[at])
	}
}

package notebook

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// ShareOutUnsampled gives the small objects that a cell made while sampling rested to the lines of that cell that
// were sampled, so that they have a cell and a holder, and go when those do. It changes the ledger.
func ShareOutUnsampled(l *ledger.Ledger, cells []report.Cell, last int) {
	live := l.Select(ledger.Live)
	for _, unsampled := range live {
		if unsampled.Name != ledger.UnsampledObjects {
			continue
		}
		factors, wanted := map[*ledger.Account]float64{}, 0.0
		for i, cell := range cells {
			gain := unsampled.Bytes[cell.Last] - unsampled.Bytes[cell.First]
			if gain < trend.Noise {
				continue
			}
			made := slices.DeleteFunc(slices.Clone(live), func(account *ledger.Account) bool {
				return account.Group != unsampled.Group || account.Import != "" || CellOf(cells, account) != &cells[i]
			})
			if small := slices.DeleteFunc(slices.Clone(made), hasNoSmallObjects); len(small) > 0 {
				made = small
			}
			if sampled := l.Sum(made); sampled[cell.Last] > 0 {
				for _, account := range made {
					factors[account] = gain / sampled[cell.Last]
				}
				wanted += gain / sampled[cell.Last] * sampled[last]
			}
		}
		if wanted == 0 {
			continue
		}
		scale := min(max(unsampled.Bytes[last], 0)/wanted, 1)
		for _, account := range live {
			unsampled.Bytes.AddScaled(account.Bytes, -scale*factors[account])
			account.Bytes.AddScaled(account.Bytes, scale*factors[account])
		}
	}
}

func hasNoSmallObjects(account *ledger.Account) bool {
	return account.LastCensus().Share(func(h ledger.Holding) bool { return h.Kind == record.Small }) == 0
}

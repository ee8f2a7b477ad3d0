package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// shareOutUnsampled gives the small objects that a cell made while sampling rested to the lines of that cell that
// were sampled, so that they have a cell and a holder, and go when those do.
func (a *analysis) shareOutUnsampled() {
	n := a.report.Notebook
	live := a.Select(ledger.Live)
	for _, unsampled := range live {
		if unsampled.Name != ledger.UnsampledObjects {
			continue
		}
		factors, wanted := map[*ledger.Account]float64{}, 0.0
		for i, cell := range n.Cells {
			gain := unsampled.Bytes[cell.Last] - unsampled.Bytes[cell.First]
			if gain < noise {
				continue
			}
			made := slices.DeleteFunc(slices.Clone(live), func(account *ledger.Account) bool {
				return account.Team != unsampled.Team || account.Import != "" || n.cellOf(account) != &n.Cells[i]
			})
			if small := slices.DeleteFunc(slices.Clone(made), hasNoSmallObjects); len(small) > 0 {
				made = small
			}
			if sampled := a.Sum(made); sampled[cell.Last] > 0 {
				for _, account := range made {
					factors[account] = gain / sampled[cell.Last]
				}
				wanted += gain / sampled[cell.Last] * sampled[a.last]
			}
		}
		if wanted == 0 {
			continue
		}
		scale := min(max(unsampled.Bytes[a.last], 0)/wanted, 1)
		for _, account := range live {
			unsampled.Bytes.AddScaled(account.Bytes, -scale*factors[account])
			account.Bytes.AddScaled(account.Bytes, scale*factors[account])
		}
	}
}

func hasNoSmallObjects(account *ledger.Account) bool {
	return shareOf(lastCensus(account), func(h ledger.Holding) bool { return h.Kind == record.Small }) == 0
}

// describeHeld charges the live memory to the cells that allocated it, and to the variables that keep it.
func (a *analysis) describeHeld() {
	n := a.report.Notebook
	clear(a.phases)
	byHolder, paths := map[string]float64{}, map[string]*holderTally{}
	add := func(path string, holding ledger.Holding, bytes float64) {
		root, _, _ := strings.Cut(path, arrow)
		if paths[root] == nil {
			paths[root] = newHolderTally()
		}
		byHolder[root] += bytes
		paths[root].add(path, holding, bytes)
	}
	for _, account := range a.Select(ledger.Live, ledger.Imported) {
		bytes, census := account.Bytes[a.last], lastCensus(account)
		if account.Phase == "" && !(record.Frame{File: account.Site.File}).IsCell() || bytes <= 0 {
			continue
		}
		a.phases[account.Phase] += bytes
		if cell := n.cellOf(account); cell != nil {
			cell.HeldBytes += int64(bytes)
		}
		// The rest is IPython's own work, such as formatting a traceback.
		isUsers, from := record.Frame{File: account.Site.File}.IsUser(), ", from "+account.Site.String()
		if census == nil {
			if isUsers && account.Kind == ledger.Live {
				add("an unknown holder"+from, ledger.Holding{}, bytes)
			}
			continue
		}
		for _, holding := range census.Holdings {
			if isUsers || holding.Variable() != "" {
				add(cmp.Or(describeHolding(holding), "native code"+from), holding, bytes*float64(holding.Bytes)/census.Bytes)
			}
		}
	}
	n.Holders = slices.DeleteFunc(
		partsOf(byHolder, func(root string) Part { return named(paths[root].names()[0]) }),
		func(part Part) bool { return part.Name == otherParts },
	)
}

func lastCensus(account *ledger.Account) *ledger.Census {
	if len(account.Censuses) == 0 {
		return nil
	}
	return &account.Censuses[len(account.Censuses)-1]
}

// cellOf is the run that allocated an account, or nil. Within a phase of the user's own, that is the one that added most.
func (n *Notebook) cellOf(account *ledger.Account) (found *Cell) {
	var most float64
	isCell := record.Frame{File: account.Phase}.IsCell()
	for i, cell := range n.Cells {
		rise := account.Bytes[cell.Last] - account.Bytes[cell.First]
		if account.Phase == cell.Name && (found == nil || rise > most) || !isCell && account.Phase != "" && rise > most {
			found, most = &n.Cells[i], rise
		}
	}
	return found
}

package ledger

import "whymem/internal/record"

// StacksAt returns the sampled bytes of each stack in each account at a sample. An account is one line of the user's,
// which many stacks can lead to and from. These are weights: only the account's total is the kernel's.
func (l *Ledger) StacksAt(at int) map[*Account]map[record.StackID]float64 {
	stacks := map[*Account]map[record.StackID]float64{}
	if at >= len(l.Samples) {
		return stacks
	}
	amounts := map[int]map[record.Source]int64{}
	for _, usage := range l.Samples[at].Processes {
		amounts[usage.ID] = map[record.Source]int64{}
	}
	for _, sample := range l.Samples[:at+1] {
		for _, usage := range sample.Processes {
			if alive := amounts[usage.ID]; alive != nil {
				for _, amount := range usage.Heap {
					alive[amount.Source] = amount.Bytes
				}
			}
		}
	}
	for id, sources := range amounts {
		for source, bytes := range sources {
			if account := l.sourceAccounts[sourceKey{source, l.Members[id].Group}]; account != nil && bytes > 0 {
				if stacks[account] == nil {
					stacks[account] = map[record.StackID]float64{}
				}
				stacks[account][source.Stack] += float64(bytes)
			}
		}
	}
	return stacks
}

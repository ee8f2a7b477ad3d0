package peak

import (
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// tensors splits each stack's tensors at the peak as the censuses found them held. A census may have seen those of
// another step, since none can be taken during a backward pass.
func (a *analysis) tensors() (parts []report.Part) {
	seen := map[record.StackID]map[libraries.Role]float64{}
	for _, census := range a.Censuses {
		for _, share := range census.Shares {
			role := libraries.OtherTensors
			for _, way := range share.Ways {
				role = min(role, libraries.RoleOf(ledger.PathTo(census.Links, way.Link), way.Hops))
			}
			if seen[share.Stack] == nil {
				seen[share.Stack] = map[libraries.Role]float64{}
			}
			seen[share.Stack][role] += float64(share.Bytes)
		}
	}
	bytes := map[libraries.Role]float64{}
	for _, stack := range ledger.Ranked(a.alive) {
		roles := seen[stack]
		if roles[libraries.Activations] > 0 {
			delete(roles, libraries.OtherTensors) // the newest of them, which a local still holds
		}
		sum := sumOf(roles)
		if sum == roles[libraries.OtherTensors] && !libraries.AllocatesTensors(a.LibraryOf(stack)) {
			continue
		} else if sum == 0 {
			bytes[libraries.OtherTensors] += a.alive[stack]
		}
		for role, held := range roles {
			bytes[role] += a.alive[stack] * held / sum
		}
	}
	for role := range libraries.OtherTensors + 1 {
		if bytes[role] >= variableShare*a.bytes() && len(seen) > 0 {
			parts = append(parts, report.Part{Name: role.String(), Bytes: int64(bytes[role])})
		}
	}
	return parts
}

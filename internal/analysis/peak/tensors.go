package peak

import (
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

func roleOf(census *record.Census, share record.Share) libraries.Role {
	role := libraries.OtherTensors
	for _, way := range share.Ways {
		role = min(role, libraries.RoleOf(ledger.PathTo(census.Links, way.Link), way.Hops))
	}
	return role
}

// rolesSeen has each stack's bytes as the censuses found them held.
func (a *analysis) rolesSeen() map[record.StackID]map[libraries.Role]float64 {
	seen := map[record.StackID]map[libraries.Role]float64{}
	for _, census := range a.censuses {
		for _, share := range census.Shares {
			if seen[share.Stack] == nil {
				seen[share.Stack] = map[libraries.Role]float64{}
			}
			seen[share.Stack][roleOf(&census, share)] += float64(share.Bytes)
		}
	}
	for _, roles := range seen {
		if roles[libraries.Activations] > 0 {
			delete(roles, libraries.OtherTensors) // the newest of them, which a local still holds
		}
	}
	return seen
}

// tensors splits each stack's tensors at the host's peak. A census may have seen those of another step, since none can
// be taken during a backward pass.
func (a *analysis) tensors() []report.Part {
	seen, bytes := a.rolesSeen(), map[libraries.Role]float64{}
	if len(seen) == 0 {
		return nil
	}
	for _, stack := range ledger.Ranked(a.alive) {
		roles := seen[stack]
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
	return partsOf(bytes, variableShare*a.bytes)
}

func partsOf(bytes map[libraries.Role]float64, least float64) (parts []report.Part) {
	for role := range libraries.OtherTensors + 1 {
		if bytes[role] >= least {
			parts = append(parts, report.Part{Name: role.String(), Bytes: int64(bytes[role])})
		}
	}
	return parts
}

package peak

import (
	"slices"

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
	seen, stored := map[record.StackID]map[libraries.Role]float64{}, map[record.StackID]float64{}
	for _, census := range a.censuses {
		for _, share := range census.Shares {
			if seen[share.Stack] == nil {
				seen[share.Stack] = map[libraries.Role]float64{}
			}
			role := roleOf(&census, share)
			seen[share.Stack][role] += float64(share.Bytes)
			if role == libraries.OtherTensors && a.isStored(&census, share) {
				stored[share.Stack] += float64(share.Bytes)
			}
		}
	}
	for stack, roles := range seen {
		if roles[libraries.Activations] > 0 {
			roles[libraries.OtherTensors] = stored[stack] // the rest are the newest activations, which a local still holds
		}
	}
	return seen
}

// isStored reports whether some tensors are in a container or an object that outlives the forward pass.
func (a *analysis) isStored(census *record.Census, share record.Share) bool {
	const scopeAndVariable = 2
	return slices.ContainsFunc(share.Ways, func(way record.Way) bool {
		path := ledger.PathTo(census.Links, way.Link)
		return way.Variable > 0 && len(path) > scopeAndVariable && !libraries.IsOfForwardPass(path, a.Frames.Stack(share.Stack))
	})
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

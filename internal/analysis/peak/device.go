package peak

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// OnDevice describes one process on a GPU at its peak there, or when it ran out. It is nil unless the probe saw that.
// The parts are those of its tensors; slack and the context are the device's to add.
func OnDevice(p *engine.Pass, t *ledger.GPUUsage) *report.Peak {
	if t == nil || t.AtPeak == nil {
		return nil
	}
	a := &analysis{
		Pass: p, censuses: censusesOn(p, t), time: t.AtPeak.Time, bytes: float64(t.AtPeak.Allocated),
		alive: map[record.StackID]float64{}, running: p.Frames.Stack(t.AtPeak.Stack), firstStep: t.FirstStep,
	}
	byRole, seen := map[libraries.Role]float64{}, a.rolesSeen()
	for _, tensors := range t.AtPeak.Tensors {
		bytes := float64(max(tensors.Bytes, 0))
		for role, share := range a.rolesOf(tensors, seen[tensors.Stack]) {
			byRole[role] += share * bytes
		}
		// No variable holds these, though they have the stack of the gradients.
		if !tensors.IsMadeInBackward || !tensors.IsFreedInBackward {
			a.alive[tensors.Stack] += bytes
		}
	}
	held := a.variables()
	peak := report.Peak{AtSeconds: a.time, Site: lastOfUser(a.running), Variables: held.listed(), Shared: held.shared(), Parts: partsOf(byRole, 1)}
	peak.Sites, peak.Beneath = a.sitesIn(SitesOnDevice(p, t))
	peak.Advice = a.deviceAdvice(&peak, held, t)
	return new(withEmptyLists(peak))
}

// SitesOnDevice has the tensors of a usage's peak by the line that made them.
func SitesOnDevice(p *engine.Pass, t *ledger.GPUUsage) *engine.SiteTally {
	tally := engine.NewSiteTally()
	for _, tensors := range t.AtPeak.Tensors {
		origin, _ := ledger.OriginOf(p.Frames, tensors.Stack, t.Process.Origin)
		tally.Add(origin.Site, tensors.Stack, float64(tensors.Bytes))
	}
	return tally
}

// censusesOn has a process's censuses, with a device's shares in place of the host's.
func censusesOn(p *engine.Pass, t *ledger.GPUUsage) (censuses []record.Census) {
	for _, census := range p.Censuses {
		census.Shares = nil
		for _, share := range census.DeviceShares {
			if census.Process == t.Process.ID && share.Ordinal == t.Ordinal {
				census.Shares = append(census.Shares, share.Share)
			}
		}
		censuses = append(censuses, census)
	}
	return censuses
}

// rolesOf splits some tensors into shares. What a backward pass frees was held by the graph, and what it leaves is
// gradients. Others go by what a census found holding their stack's, and failing that by the code that made them.
func (a *analysis) rolesOf(tensors record.Tensors, seen map[libraries.Role]float64) map[libraries.Role]float64 {
	role := libraries.MakerOf(a.Frames.Stack(tensors.Stack))
	switch sum := sumOf(seen); {
	case tensors.IsFreedInBackward:
		role = libraries.Activations
	case tensors.IsMadeInBackward:
		role = libraries.Gradients
	case sum > seen[libraries.OtherTensors] || a.isCollected(tensors.Stack):
		shares := map[libraries.Role]float64{}
		for role, bytes := range seen {
			shares[role] = bytes / sum
		}
		return shares
	case role == libraries.OptimizerState && a.hasSeenStateSince(tensors.Since):
		role = libraries.OtherTensors // the temporaries of its step
	}
	return map[libraries.Role]float64{role: 1}
}

// isCollected reports whether a census found a stack's tensors in a container of the user's, and not just in a local.
func (a *analysis) isCollected(stack record.StackID) bool {
	return slices.ContainsFunc(a.censuses, func(census record.Census) bool {
		return slices.ContainsFunc(census.Shares, func(share record.Share) bool {
			return share.Stack == stack && share.Bytes > 0 && a.isStored(&census, share)
		})
	})
}

// hasSeenStateSince reports whether a census that was taken after a time found an optimizer's state.
func (a *analysis) hasSeenStateSince(time float64) bool {
	return slices.ContainsFunc(a.censuses, func(census record.Census) bool {
		return census.Time > time && slices.ContainsFunc(census.Shares, func(share record.Share) bool {
			return roleOf(&census, share) == libraries.OptimizerState
		})
	})
}

func (a *analysis) deviceAdvice(peak *report.Peak, held holdings, t *ledger.GPUUsage) []report.Saving {
	var all savings
	a.addUnused(&all, held)
	var temporaries float64
	// A pass that ran out of memory may have been on its way to a backward one.
	trains := t.AtPeak.Refused > 0
	for _, tensors := range t.AtPeak.Tensors {
		trains = trains || tensors.IsFreedInBackward || tensors.IsMadeInBackward
		if libraries.IsStepTemporary(a.Frames.Stack(tensors.Stack)) {
			temporaries += float64(tensors.Bytes)
		}
	}
	all.add(temporaries, easyShare*a.bytes, "", "%s, to save about %s", libraries.OneAtATime, size(temporaries))
	for _, part := range peak.Parts {
		switch bytes := float64(part.Bytes); {
		case part.Name == libraries.Parameters.String():
			all.add(bytes/2, hardShare*a.bytes, "", "%s: %s, to save up to %s", part.Name, libraries.SmallerParameters, size(bytes/2))
		case part.Name == libraries.OtherTensors.String():
			all.add(bytes-temporaries, hardShare*a.bytes, "", "%s: %s, to save up to %s", part.Name, libraries.FewerTensors, size(bytes-temporaries))
		case part.Name == libraries.Activations.String() && !trains:
			all.add(bytes, easyShare*a.bytes, "", "%s: %s", part.Name, libraries.NoGrad)
		default:
			a.addForTensors(&all, []report.Part{part})
		}
	}
	if slack := float64(t.AtPeak.Reserved - t.AtPeak.Allocated); libraries.CanExpandSegments(a.Recording) {
		all.add(slack, hardShare*float64(t.AtPeak.Reserved), libraries.ExpandableSegmentsID, "slack: %s, to save up to %s", libraries.ExpandableSegments, size(slack))
	}
	slices.SortStableFunc(all, func(x, y report.Saving) int { return cmp.Compare(y.Bytes, x.Bytes) })
	return all
}

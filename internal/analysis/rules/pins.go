package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// Pins are named if they lie around this share of the free heap, and a library owns them if it has this share of those.
const pinnedShare = 0.5

// addPins names the small survivors that keep a fragmented heap from shrinking. The freed blocks' line is innocent.
func addPins(p *engine.Pass, finding *engine.Finding, blames []record.Blame) {
	sites, live, byOwner := engine.NewSiteTally(), map[ledger.Place]int64{}, map[ledger.Owner]float64{}
	for _, blame := range blames {
		for _, pin := range blame.Pins {
			origin, _ := ledger.OriginOf(p.Frames, pin.Stack, p.Members[blame.Process].Group.StarterOf(p.Frames.Stack(pin.Stack)))
			sites.Add(origin.Site, pin.Stack, float64(pin.Bytes))
			live[origin.Site] += pin.Live
			if owner := allocatingOwner(p, pin.Stack); owner != nil {
				byOwner[*owner] += float64(pin.Bytes)
			}
		}
	}
	if sites.Sum() < pinnedShare*finding.Bytes {
		return
	}
	for _, site := range p.Sites(sites, min(sites.Sum(), finding.Bytes)).Listed {
		finding.PinnedBy = append(finding.PinnedBy, report.Pin{Site: site, LiveBytes: live[site.Place]})
	}
	for owner, bytes := range byOwner {
		if bytes > pinnedShare*sites.Sum() {
			finding.Owner = &owner
			finding.Evidence = slices.Insert(finding.Evidence, 0, fmt.Sprintf("the small blocks that stay between the holes are %s's", owner))
			finding.Remedies = slices.Insert(finding.Remedies, 0, upgradeOrReport(&owner))
		}
	}
}

package diagnose

import "slices"

// Bare returns the report without its course, so that keeping it does not keep the whole ledger.
func (r *Report) Bare() *Report {
	bare := *r
	bare.course, bare.Findings = nil, slices.Clone(r.Findings)
	for i := range bare.Findings {
		sites := slices.Clone(bare.Findings[i].Sites)
		for j := range sites {
			sites[j].tally = nil
		}
		bare.Findings[i].Sites = sites
	}
	return &bare
}

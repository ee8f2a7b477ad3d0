package diagnose

import (
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/record"
)

// describeEarlier says what a job had when the probe was injected, and what held it.
func (d *diagnosis) describeEarlier() {
	earlier := report.Earlier{Holdings: []report.Holding{}}
	for _, account := range d.Select(ledger.Earlier) {
		earlier.Bytes += int64(account.Bytes.Peak())
	}
	if earlier.Bytes == 0 || d.Job.Attached == nil {
		return
	}
	for i, census := range d.Censuses {
		if !census.IsOfEarlier {
			continue
		}
		tally := holders.NewTally()
		for _, held := range census.Earlier {
			holding := ledger.HoldingOf(&d.Censuses[i], held)
			name := holders.Describe(holding)
			if held.Reach == record.Garbage {
				name = "garbage: " + name
			}
			tally.Add(name, holding, float64(held.Bytes))
		}
		earlier.PID, earlier.Holdings = d.Processes[census.Process].PID, report.OrEmpty(tally.Holdings())
		if !census.Status.HasResults() {
			earlier.WhyNoHoldings = rules.CensusFailure(census)
		}
	}
	d.report.Earlier = &earlier
}

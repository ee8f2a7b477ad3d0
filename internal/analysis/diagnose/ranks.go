package diagnose

import (
	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
)

func (d *diagnosis) describeRank() {
	r := d.report
	task, _ := record.TaskOf(d.Header.Environment)
	rank := report.Rank{
		Rank: task.Rank, Host: d.Header.Host, Verdict: r.Verdict, GrowthBytes: r.GrowthBytes, PeakBytes: r.PeakBytes, End: r.Job.End,
		LastSeen: float64(d.Header.Started.UnixMilli())/1000 + d.Duration(), Causes: report.OrEmpty(report.Causes(r.Findings)),
	}
	if len(r.Findings) > 0 && len(r.Findings[0].Sites) > 0 {
		rank.Site = r.Findings[0].Sites[0].String()
	}
	for _, applied := range d.Header.Limits {
		if applied.CanKill() && len(d.Times) > 0 {
			load := d.loadOn(applied)
			r.Loads = append(r.Loads, load)
			if rank.HeadroomBytes == nil || load.Headroom < *rank.HeadroomBytes {
				rank.HeadroomBytes = &load.Headroom
			}
		}
	}
	r.Ranks, r.RankGroups, r.Nodes, r.MissingRanks, r.LeadRanks = []report.Rank{rank}, []report.RankGroup{}, []report.Node{}, []int{}, []int{}
}

func (d *diagnosis) loadOn(applied limit.Limit) report.Load {
	load, usage := report.Load{Limit: applied, Headroom: applied.Bytes}, d.Usage(applied.Counts)
	recent := ending.LastMoments(d.Ledger, d.Job.Death.Fatal)
	for i, time := range d.Times {
		if point := (report.Point{Seconds: time, Bytes: int64(usage[i])}); i < recent {
			load.Used = withPoint(load.Used, point, d.Duration())
		} else {
			load.Used = append(load.Used, point)
			load.Headroom = min(load.Headroom, max(int64(d.Headroom(applied, usage, i)), 0))
		}
	}
	return load
}

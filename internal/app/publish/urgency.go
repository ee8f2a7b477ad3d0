package publish

import (
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
)

func isUrgent(r *record.Recording, rep *report.Report) bool {
	if rep != nil && rep.Limit != nil && rep.Limit.SecondsLeft != nil && *rep.Limit.SecondsLeft < urgentSeconds {
		return true
	}
	nearest, used := fullestLimit(r)
	return nearest != nil && float64(used) >= urgentFill*float64(nearest.Bytes)
}

// fullestLimit goes by the last sample alone, which is there long before a diagnosis may be.
func fullestLimit(r *record.Recording) (fullest *limit.Limit, used int64) {
	if len(r.Samples) == 0 {
		return nil, 0
	}
	last := r.Samples[len(r.Samples)-1]
	var private, resident int64
	for _, usage := range last.Processes {
		private += usage.Anon - usage.Inherited + usage.Copied
		resident += usage.Anon + usage.File + usage.Shmem
	}
	for _, applied := range r.Header.Limits {
		counted := private
		switch {
		case !applied.CanKill():
			continue
		case applied.Counts == limit.SummedRSS:
			counted = resident
		case applied.Counts == limit.Charged:
			counted = max(counted, last.Charged)
		case applied.Counts == limit.Unreclaimable && (applied.Kind == limit.Cgroup || applied.Kind == limit.Slurm):
			counted = max(counted, last.Charged-last.Reclaimable)
		}
		if fullest == nil || float64(counted)/float64(applied.Bytes) > float64(used)/float64(fullest.Bytes) {
			fullest, used = &applied, counted
		}
	}
	return fullest, used
}

package ranks

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// Diagnose returns the report of one recording. Where its job is a launcher, each rank below it is judged by itself too.
func Diagnose(recording *record.Recording, liveness diagnose.Liveness) *report.Report {
	r := diagnose.Diagnose(recording, liveness)
	numbers := map[int]bool{}
	for _, process := range recording.Processes {
		if process.Rank != nil {
			numbers[*process.Rank] = true
		}
	}
	var inner []report.Rank
	whole := r.Ranks[0]
	for _, number := range slices.Sorted(maps.Keys(numbers)) {
		part := recording.Only(func(id int) bool { rank := recording.Processes[id].Rank; return rank != nil && *rank == number })
		if len(part.Samples) == 0 {
			continue
		}
		rank := diagnose.Diagnose(part, diagnose.Liveness{}).Ranks[0]
		rank.Rank, rank.End, rank.HeadroomBytes = number, report.Unknown, whole.HeadroomBytes
		if whole.End == report.Running || !hasDied(r) {
			rank.End = whole.End
		}
		inner = append(inner, rank)
	}
	if len(inner) == 0 {
		return r
	}
	r.Ranks = inner
	if len(inner) == 1 {
		return r
	}
	r.RankGroups = group(inner)
	r.InnerRanks = &report.RankOutcome{Count: len(inner)}
	if first, lead := endedFirst(untilKilled(inner, recording, r.Job.Death.Fatal)); hasDied(r) && lead > 0 {
		r.InnerRanks.First = &report.FirstEnd{Ranks: []int{first.Rank}, Host: first.Host, LeadSeconds: lead, Headroom: headroomOf(r.Loads)}
	} else if sick := sickOf(inner); len(sick) < len(inner) && r.Verdict == report.Problem && !r.Job.OutOfMemory {
		r.InnerRanks.Sick = sick
	}
	return r
}

// untilKilled dates the end of an OOM kill's victim from the kill, since it can outlast the ranks that its death brings down.
func untilKilled(all []report.Rank, recording *record.Recording, victim *report.Victim) []report.Rank {
	if victim == nil || recording.Processes[victim.Process].Rank == nil {
		return all
	}
	all, killedAt := slices.Clone(all), float64(recording.Header.Started.UnixMilli())/1000+victim.KilledAt
	for i, rank := range all {
		if rank.Rank == *recording.Processes[victim.Process].Rank {
			all[i].LastSeen = min(rank.LastSeen, killedAt)
		}
	}
	return all
}

// endedFirst gives the rank that was the first to go, and by how many seconds; 0 if two went between the same samples.
func endedFirst(all []report.Rank) (report.Rank, float64) {
	inOrder := slices.SortedStableFunc(slices.Values(all), func(a, b report.Rank) int { return cmp.Compare(a.LastSeen, b.LastSeen) })
	return inOrder[0], inOrder[1].LastSeen - inOrder[0].LastSeen
}

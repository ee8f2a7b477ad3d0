package ranks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/record"
	"whymem/internal/units"
)

// Diagnose returns the report of one recording. Where its job is a launcher, each rank below it is judged by itself too.
func Diagnose(recording *record.Recording, liveness diagnose.Liveness) *diagnose.Report {
	report := diagnose.Diagnose(recording, liveness)
	numbers := map[int]bool{}
	for _, process := range recording.Processes {
		if process.Rank != nil {
			numbers[*process.Rank] = true
		}
	}
	var inner []diagnose.Rank
	whole := report.Ranks[0]
	for _, number := range slices.Sorted(maps.Keys(numbers)) {
		part := recording.Only(func(id int) bool { rank := recording.Processes[id].Rank; return rank != nil && *rank == number })
		if len(part.Samples) == 0 {
			continue
		}
		rank := diagnose.Diagnose(part, diagnose.Liveness{}).Ranks[0]
		rank.Rank, rank.End, rank.HeadroomBytes = number, diagnose.Unknown, whole.HeadroomBytes
		if whole.End == diagnose.Running || !hasDied(report) {
			rank.End = whole.End
		}
		inner = append(inner, rank)
	}
	if len(inner) == 0 {
		return report
	}
	if report.Ranks = inner; len(inner) == 1 {
		return report
	}
	report.RankGroups = group(inner)
	sick := sickOf(inner)
	someDiffer := len(sick) > 0 && len(sick) < len(inner)
	if first, lead := endedFirst(untilKilled(inner, recording, report.Job.Victim)); hasDied(report) && lead > 0 {
		told := fmt.Sprintf("rank %d on %s ended first, %s before the next", first.Rank, first.Host, units.Duration(lead))
		if report.Job.OutOfMemory || report.RanOutOfGPU() {
			report.Headline = told + ": " + report.Headline
		} else {
			report.Notes = slices.Insert(report.Notes, 0, report.Headline)
			report.Headline = told + "; " + acquittal(report, roomOf(report.Loads))
		}
	} else if someDiffer && report.Verdict == diagnose.Problem && !report.Job.OutOfMemory {
		report.Headline = subject(sick, len(inner)) + report.Headline
	}
	return report
}

// untilKilled dates the end of an OOM kill's victim from the kill, since it can outlast the ranks that its death brings down.
func untilKilled(all []diagnose.Rank, recording *record.Recording, victim *diagnose.Victim) []diagnose.Rank {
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
func endedFirst(all []diagnose.Rank) (diagnose.Rank, float64) {
	inOrder := slices.SortedStableFunc(slices.Values(all), func(a, b diagnose.Rank) int { return cmp.Compare(a.LastSeen, b.LastSeen) })
	return inOrder[0], inOrder[1].LastSeen - inOrder[0].LastSeen
}

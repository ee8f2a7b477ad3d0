package wording

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// A label names this many runs of ranks, and counts the rest.
const maxRuns = 4

// Ranks writes numbers, which are in order, as "ranks 0-2, 5".
func Ranks(numbers []int) string {
	if len(numbers) == 1 {
		return fmt.Sprint("rank ", numbers[0])
	}
	var runs []string
	for len(numbers) > 0 && len(runs) < maxRuns {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		runs = append(runs, fmt.Sprint(numbers[0]))
		if length > 1 {
			runs[len(runs)-1] += fmt.Sprint("-", numbers[length-1])
		}
		numbers = numbers[length:]
	}
	text := "ranks " + strings.Join(runs, ", ")
	if len(numbers) > 0 {
		text += " and " + units.Count(int64(len(numbers))) + " more"
	}
	return text
}

func groupLabel(group report.RankGroup) string {
	if len(group.Members) == 1 {
		return Ranks(group.Ranks) + " on " + group.Members[0].Host
	}
	return Ranks(group.Ranks)
}

// groupSummary takes ranks in order of their peaks.
func groupSummary(members []report.Rank) string {
	first := members[0]
	var growths []int64
	for _, member := range members {
		growths = append(growths, member.GrowthBytes)
	}
	peaks := "peak " + units.Range(first.PeakBytes, members[len(members)-1].PeakBytes)
	switch {
	case first.Verdict == report.Inconclusive:
		return "too short to judge, " + peaks
	case len(first.Causes) == 0:
		return string(first.Verdict) + ", " + peaks
	}
	causes := strings.Join(first.Causes, " and ")
	if first.Site != "" {
		causes += " at " + first.Site
	}
	if most := slices.Max(growths); most >= units.MiB {
		causes += ", +" + units.Range(slices.Min(growths), most)
	}
	return causes + ", " + peaks
}

// subject begins a headline with the ranks that have a problem, if any do.
func subject(among *report.RankOutcome) string {
	switch sick := among.Sick; len(sick) {
	case 0:
		return ""
	case among.Count:
		return "in all " + units.Plural(among.Count, "rank", "ranks") + ", "
	case 1:
		return fmt.Sprintf("rank %d on %s differs: ", sick[0].Rank, sick[0].Host)
	default:
		numbers := make([]int, len(sick))
		for i, rank := range sick {
			numbers[i] = rank.Rank
		}
		return Ranks(slices.Sorted(slices.Values(numbers))) + " differ: "
	}
}

func diedOfMemory(r *report.Report) bool { return r.Job.Death.OfMemory || r.RanOutOfGPU() }

// amongInnerRanks adds what the ranks below one launcher show to that recording's headline.
func amongInnerRanks(r *report.Report, headline string) string {
	inner := r.InnerRanks
	if inner == nil {
		return headline
	}
	first := inner.First
	if first == nil {
		return subject(inner) + headline
	}
	told := fmt.Sprintf("%s on %s ended first, %s before the next", Ranks(first.Ranks), first.Host, units.Duration(first.LeadSeconds))
	if diedOfMemory(r) {
		return told + ": " + headline
	}
	return told + "; " + whyNotOOM(r.Job, first.Headroom)
}

// amongOuterRanks adds what the other recordings show to the headline of the one that leads.
func amongOuterRanks(r *report.Report, headline string) string {
	switch outer := r.OuterRanks; {
	case outer == nil:
		return headline
	case outer.First != nil:
		return firstDeath(r, outer.First, headline)
	case r.Verdict == report.Healthy:
		return fmt.Sprintf(healthyLead+"no lasting growth in %s, and a largest peak of %s", units.Plural(outer.Count, "rank", "ranks"), units.Bytes(r.PeakBytes))
	default:
		return subject(outer) + headline
	}
}

func firstDeath(r *report.Report, first *report.FirstEnd, headline string) string {
	who, left := fmt.Sprintf("%s on %s died first", Ranks(first.Ranks), first.Host), headroom(first.Headroom)
	switch {
	case first.IsOfNode && !r.Job.Death.OfMemory:
		told := fmt.Sprintf("%s, with %s, which the node's ranks share", who, left)
		if r.Host.Verdict == report.Problem || r.LargestOnGPU != nil {
			told += "; it had grown by " + units.Bytes(r.GrowthBytes)
		}
		return told
	case r.Job.Death.OfMemory:
		return fmt.Sprintf("%s, with %s: %s", who, left, headline)
	case r.RanOutOfGPU():
		return who + ": " + headline
	case first.IsShared:
		return fmt.Sprintf("all ranks ended together, each %s; %s on %s", status(r.Job), whyNotOOM(r.Job, first.Headroom), first.Host)
	default:
		return fmt.Sprintf("%s, %s; %s", who, status(r.Job), whyNotOOM(r.Job, first.Headroom))
	}
}

func status(job report.Job) string {
	switch {
	case job.ExitCode != nil:
		return fmt.Sprintf("with exit status %d", *job.ExitCode)
	case job.Signal != "":
		return "by " + job.Signal
	default:
		return "with its whymem"
	}
}

func headroom(left report.Headroom) string {
	if left.Limit == nil {
		return "no limit known"
	}
	return units.Bytes(left.Bytes) + " left of " + left.Limit.Phrase()
}

// whyNotOOM says how far memory can be ruled out for a death that nothing ties to it.
func whyNotOOM(job report.Job, left report.Headroom) string {
	switch {
	case left.Limit == nil:
		return "it ended before its memory could be measured"
	case !left.RulesOutMemory():
		return "memory cannot be ruled out, with only " + headroom(left)
	case job.End == report.Unknown:
		return "most likely not memory: there was " + headroom(left)
	default:
		return "not memory: there was " + headroom(left)
	}
}

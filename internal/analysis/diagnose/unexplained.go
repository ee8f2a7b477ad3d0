package diagnose

import (
	"strings"

	"whymem/internal/analysis/ledger"
)

var unexplained = Cause{
	Name:  CauseUnexplained,
	Brief: "anonymous memory grows where whymem cannot see",
	Means: `The kernel says that the memory is there, and the probe did not see it being allocated. The process ran without
the probe (attach or --no-probe; a static or setuid program; one that cleared LD_PRELOAD), or it asks the kernel for
memory directly, as Go programs do. whymem can then name the process and the rate, but no line.`,
	Bad:   `whymem run --no-probe -- python train.py`,
	Fixed: `whymem run -- python train.py`,
}

func (a *analysis) findUnexplained() {
	accounts := a.unclaimed(ledger.Unexplained)
	t := a.trendOf(a.Sum(accounts))
	a.growth += t.Growth
	a.report.UnexplainedBytes = int64(t.Growth)
	if !t.Ongoing || !a.isLarge(t.Growth, t.Steady) {
		a.noteStopped("anonymous memory", t)
		return
	}
	holders := newHolderTally()
	var largest growing
	for _, part := range a.apportion(accounts, t) {
		holders.add(teamName(part.Team, max(part.Team.Count[t.Last], 1)), ledger.Holding{}, part.bytes)
		if part.bytes > largest.bytes {
			largest = part
		}
	}
	why := "it did not come through malloc or mmap, or the probe would have seen it"
	next := advice("use that program's own memory profiler")
	switch {
	case a.Header.Attached != nil:
		why = "from outside, growth of the heap cannot be split into live and freed memory, nor given a line"
		next = advice("start the job under `whymem run`, to learn the kind, the line, the holder and the remedy")
	case a.Header.NoProbe != "":
		why, next = "the job ran without the probe: "+a.Header.NoProbe, advice("run it again with the probe, to learn the kind and the line")
	case largest.Account != nil && a.isUnderAnotherWhymem(largest.Team.Members[len(largest.Team.Members)-1]):
		why = largest.Team.Command + " runs under another whymem, which has the probe's samples"
		next = advice("read that whymem's recording, or run the job under one whymem only")
	case largest.Account != nil && !largest.Team.Members[len(largest.Team.Members)-1].Probed:
		why = "the probe did not enter " + largest.Team.Command + ": it may be static or setuid, or have lost LD_PRELOAD"
		next = advice("run a dynamically linked build with LD_PRELOAD and WHYMEM_SOCKET passed on, or use its own profiler")
	}
	a.claim(accounts)
	a.add(Finding{
		Cause: unexplained.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate, Holders: holders.names(),
		Summary: "anonymous memory grows, and whymem could not see what kind", Evidence: []string{why}, Remedies: []Remedy{next},
	})
}

// isUnderAnotherWhymem is true of a process whose probe, if it has one, reports to a whymem within the job.
func (a *analysis) isUnderAnotherWhymem(member *ledger.Member) bool {
	// A parent has a lower ID than its child, unless the recording is damaged.
	for child := member.Process; !member.Probed && child.Parent > 0 && child.Parent < child.ID; {
		child = a.Processes[child.Parent]
		if program := child.Program(); program == "whymem" || strings.HasSuffix(program, " whymem") {
			return true
		}
	}
	return false
}

package rules

import (
	"fmt"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

var unexplained = &report.Cause{
	ID:    "unexplained",
	Brief: "anonymous memory grows where whymem cannot see",
	Means: `The kernel says that the memory is there, and the probe did not see it being allocated. The process ran without
the probe (attach or --no-probe; a static or setuid program; one that cleared LD_PRELOAD), or it asks the kernel for
memory directly, as Go programs do. whymem can then name the process and the rate, but no line.`,
	Bad:    `whymem run --no-probe -- python train.py`,
	Fixed:  `whymem run -- python train.py`,
	Traits: report.Traits{IsUnexplained: true},
}

var _ = register(engine.Rule{Cause: unexplained, After: []*engine.Rule{allocatorSlackRule}, Run: findUnexplained})

func findUnexplained(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.Unexplained)
	t := p.TrendOf(p.Sum(accounts))
	result.Growth = t.Growth
	if !p.IsGrowing(t) {
		noteStopped(p, &result, "anonymous memory", t)
		return result
	}
	groups := holders.NewTally()
	var largest engine.Part
	for _, part := range p.Apportion(accounts, t) {
		groups.Add(groupName(part.Group, max(part.Group.Count[t.Last], 1)), ledger.Holding{}, part.Growth)
		if part.Growth > largest.Growth {
			largest = part
		}
	}
	why := "it did not come through malloc or mmap, or the probe would have seen it"
	next := advice("use that program's own memory profiler")
	switch {
	case p.Header.Attached != nil && p.Header.Attached.Injected:
		why = "it did not come through malloc or mmap after the probe did; it may be in a pool that was mapped before"
		if largest.Account != nil && largest.Group.Members[len(largest.Group.Members)-1].NoProbe != "" {
			why = "the probe did not enter " + largest.Group.Command + ": " + largest.Group.Members[len(largest.Group.Members)-1].NoProbe
		}
		next = advice("start the job under `whymem run`, which sees it all from the start")
	case p.Header.Attached != nil:
		why = "from outside, growth of the heap cannot be split into live and freed memory, nor given a line"
		next = advice(fmt.Sprintf("`whymem attach --inject %d` enters a Python job as it runs, and finds the kind, the line and the holder; "+
			"so does `whymem run` from the start", p.Header.Job.PID))
	case p.Header.NoProbe != "":
		why, next = "the job ran without the probe: "+p.Header.NoProbe, advice("run it again with the probe, to learn the kind and the line")
	case largest.Account != nil && isUnderAnotherWhymem(p, largest.Group.Members[len(largest.Group.Members)-1]):
		why = largest.Group.Command + " runs under another whymem, which has the probe's samples"
		next = advice("read that whymem's recording, or run the job under one whymem only")
	case largest.Account != nil && !largest.Group.Members[len(largest.Group.Members)-1].Probed:
		why = "the probe did not enter " + largest.Group.Command + ": it may be static or setuid, or have lost LD_PRELOAD"
		next = advice("run a dynamically linked build with LD_PRELOAD and WHYMEM_SOCKET passed on, or use its own profiler")
	}
	result.Add(engine.Finding{
		Bytes: t.Growth, Rate: t.Rate, Claims: engine.Whole(accounts), Holders: groups.Names(),
		Summary: "anonymous memory grows, and whymem could not see what kind", Evidence: []string{why}, Remedies: []report.Remedy{next},
	})
	return result
}

// isUnderAnotherWhymem is true of a process whose probe, if it has one, reports to a whymem within the job.
func isUnderAnotherWhymem(p *engine.Pass, member *ledger.Member) bool {
	// A parent has a lower ID than its child, unless the recording is damaged.
	for child := member.Process; !member.Probed && child.Parent > 0 && child.Parent < child.ID; {
		child = p.Processes[child.Parent]
		if program := child.Program(); program == "whymem" || strings.HasSuffix(program, " whymem") {
			return true
		}
	}
	return false
}

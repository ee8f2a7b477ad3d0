package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"whymem/internal/analysis/wrapper"
)

// A script that spends this share of its time waiting for a container, or for srun, does its work there.
const unseenShare = 0.5

// concludeUnseen keeps a job from being called healthy when all that whymem saw was the client that started it.
func (a *analysis) concludeUnseen() {
	program, isWaiting := "", make([]bool, len(a.Times))
	for _, id := range slices.Sorted(maps.Keys(a.Members)) {
		member := a.Members[id]
		if w := wrapper.Of(member.Command); w != nil && w.HidesJob {
			program = w.Program
			for i := range member.Own {
				isWaiting[member.First+i] = true
			}
		}
	}
	var waited float64
	for i := 1; i < len(a.Times); i++ {
		if isWaiting[i] {
			waited += a.Times[i] - a.Times[i-1]
		}
	}
	isMostlyUnseen := waited > unseenShare*a.Duration()
	if w := wrapper.Of(a.Header.Command); w != nil && w.HidesJob {
		program, isMostlyUnseen = w.Program, true
	}
	if program == "" {
		return
	}
	r := a.report
	r.Warnings = append(r.Warnings, fmt.Sprintf("what %s runs is in none of these figures; put whymem inside %[1]s's command", program))
	if isMostlyUnseen && r.Verdict != Problem {
		r.Verdict, r.Job.IsUnseen = Inconclusive, true
		r.Headline = fmt.Sprintf("the job was not seen: %s runs it out of whymem's sight", program)
	}
}

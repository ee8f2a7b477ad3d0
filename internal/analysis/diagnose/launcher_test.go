package diagnose

import (
	"testing"

	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

func TestALaunchersWaitDoesNotHideALeak(t *testing.T) {
	leak := func(from, to float64) []rt.Block {
		return []rt.Block{{Site: rt.Site{Line: 7}, MiB: rt.Rise(200, from, to), Held: []rt.Held{rt.Global("kept", 1)}}}
	}
	for name, processes := range map[string][]rt.Process{
		"in a rank, long before the launcher ends": {{Slack: level(100)}, {From: 2, To: 12, Blocks: leak(0, 10)}},
		"in the launcher, before its ranks":        {{Blocks: leak(0, 22)}, {From: 21, Slack: level(100)}},
		"in the launcher, after its ranks":         {{Blocks: leak(4, 24)}, {From: 1, To: 4, Slack: level(100)}},
	} {
		r := rt.Job{Processes: processes, End: &record.End{}}.Record()
		rank := r.Processes[2]
		rank.Rank = new(0)
		r.Processes[2] = rank
		if findings := worded(r).Findings; len(findings) != 1 || findings[0].Cause != "python-retained" || findings[0].Bytes < 180*units.MiB {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}

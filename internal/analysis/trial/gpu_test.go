package trial

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// onGPU adds a peak on the devices, and findings there, which are no growth of the host's.
func (r Run) onGPU(mib int64, findings ...report.Finding) Run {
	r.GPUPeakBytes = new(mib * units.MiB)
	for _, finding := range findings {
		finding.GPUs = []string{"cuda:0"}
		r.Verdict, r.Findings = report.Problem, append(r.Findings, finding)
	}
	return r
}

func TestJudgementByDeviceMemory(t *testing.T) {
	const expandable, lazy = "expandable-segments", "cuda-lazy"
	fragments := finding("gpu-slack", 3000, expandable)
	eager := func(r *Run) { r.Suggestions = finding("gpu-stray-context", 0, lazy).Remedies }
	exhausted := func(r *Run) { r.End, r.Failure = OutOfMemory, outOfGPU }
	for name, c := range map[string]struct {
		world      world
		best, says string
		outcomes   map[string]Outcome
	}{
		"fragments": {
			world{"untreated": {grown().onGPU(8000, fragments)}, expandable: {grown().onGPU(5100)}},
			expandable, "works: the peak on the GPU is 5 GiB, not 7.8 GiB", nil,
		},
		"no effect": {world{"untreated": {grown().onGPU(8000, fragments)}}, "", "the code must change", map[string]Outcome{expandable: Same}},
		"out of device memory": {
			world{"untreated": {grown().onGPU(16000, fragments).with(exhausted)}, expandable: {grown().onGPU(15900)}},
			expandable, "the job finishes", nil,
		},
		"lower on the host, and higher on the device": {
			world{"untreated": {grown(slack(500)).onGPU(4000)}, "trim": {grown().onGPU(6000)}}, "", "", map[string]Outcome{"trim": Worse},
		},
		"a problem on each side": {
			world{
				"untreated": {grown(slack(2500)).onGPU(8000, fragments)}, "trim": {grown().onGPU(8000, fragments)},
				expandable: {grown(slack(2500)).onGPU(5000)}, "trim," + expandable: {grown().onGPU(5000)},
			},
			"trim," + expandable, "works", map[string]Outcome{"trim": Partial, expandable: Partial},
		},
		"eager kernels": {
			world{"untreated": {grown().onGPU(2000).with(eager)}, lazy: {grown().onGPU(1400)}}, lazy, "healthy job smaller", nil,
		},
		"eager kernels that cost nothing": {world{"untreated": {grown().onGPU(2000).with(eager)}}, "", "nothing to fix", map[string]Outcome{lazy: Same}},
	} {
		t.Run(name, func(t *testing.T) {
			result, order := play(t, Plan{Runs: 3}, c.world)
			if best := strings.Join(result.Best, ","); best != c.best || !strings.Contains(result.Headline, c.says) {
				t.Errorf("the best is %q after %v: %s", best, order, result.Headline)
			}
			for trial, want := range c.outcomes {
				if got := rowNamed(t, result, trial).Outcome; got != want {
					t.Errorf("%s is %s, want %s", trial, got, want)
				}
			}
		})
	}
}

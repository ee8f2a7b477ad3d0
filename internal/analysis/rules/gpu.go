package rules

import (
	"fmt"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

// GPUFacts is what is known of the job's use of GPUs before any rule has judged it.
var GPUFacts = engine.NewFact(func(p *engine.Pass) *cuda.Facts { return cuda.FactsOf(p.Ledger, p.Job) })

// deviceRule is one run of a rule for GPUs.
type deviceRule struct {
	*cuda.Facts
	pass   *engine.Pass
	result *engine.Result
}

func onDevices(run func(deviceRule)) func(*engine.Pass) engine.Result {
	return func(p *engine.Pass) engine.Result {
		result := engine.Result{DeviceGrowth: map[*ledger.GPU]float64{}}
		run(deviceRule{GPUFacts.Of(p), p, &result})
		return result
	}
}

func onOne(gpu *ledger.GPU, bytes float64) map[*ledger.GPU]engine.DeviceShare {
	return map[*ledger.GPU]engine.DeviceShare{gpu: {Bytes: bytes}}
}

// deviceHolder leads with "gpu:N", which is how people search for a device in their reports.
func deviceHolder(gpu *ledger.GPU) string {
	if gpu.Index < 0 {
		return gpu.Label()
	}
	return fmt.Sprintf("gpu:%d, that is %s", gpu.Index, gpu.Label())
}

// deviceHolders names the devices of a finding as its holders.
func deviceHolders(finding engine.Finding) (names []string) {
	for _, gpu := range finding.Devices() {
		names = append(names, deviceHolder(gpu))
	}
	return names
}

// describeRequest says what an allocation that failed had asked for, if that is known.
func describeRequest(bytes float64) string {
	if bytes <= 0 {
		return "an allocation"
	}
	return "a request for " + units.Bytes(int64(bytes))
}

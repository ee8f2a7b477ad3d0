package sizing

import (
	"fmt"
	"math"

	"whymem/internal/limit"
	"whymem/internal/units"
)

const (
	// Margin is what a request has above the top of the range, since no two runs of a job are alike.
	Margin = 0.1
	// recorderBytes and probeBytes are whymem's budget, for each recording and in each process.
	recorderBytes, probeBytes = 30 * units.MiB, 4 * units.MiB
	// The size of /dev/shm reserves nothing, and batches come and go between samples, so it can be generous.
	shmFactor = 2
	// usualShm is what a container has unless it asks.
	usualShm = 64 * units.MiB
	// A request is rounded up by no more than this fraction of itself, or else to the smallest step.
	stepsPerDoubling, smallestStep = 32, 8 * units.MiB
	// maxBytes keeps an extrapolation within an integer.
	maxBytes = 1 << 60
)

func roundedUp(bytes float64) int64 {
	step := max(math.Exp2(math.Floor(math.Log2(bytes)))/stepsPerDoubling, smallestStep)
	return whole(math.Ceil(bytes/step) * step)
}

func whole(bytes float64) int64 { return int64(math.Round(min(bytes, maxBytes))) }

// requestFor adds to a peak what a limit must hold besides.
func requestFor(peak Range, counts limit.Measure, run Run, workers int) int64 {
	if counts == limit.TmpfsFiles {
		return roundedUp(max(shmFactor*peak.High, usualShm))
	}
	processes := max(run.Processes+(workers-run.Workers)*run.Parents, 1)
	overhead := float64(run.Ranks*recorderBytes + processes*probeBytes)
	if counts == limit.Unreclaimable {
		overhead += run.Code // the kernel would evict it, and the job would be very slow
	}
	return roundedUp(peak.High*(1+Margin) + overhead)
}

// Quantity writes a request exactly, in the larger of the two units that can: "1280M" or "8G".
func Quantity(bytes int64, mebibytes, gibibytes string) string {
	if bytes%units.GiB == 0 {
		return fmt.Sprint(bytes/units.GiB, gibibytes)
	}
	return fmt.Sprint(bytes/units.MiB, mebibytes)
}

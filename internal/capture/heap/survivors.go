package heap

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/units"
)

// While live tensors grow on a GPU, those that were made after the start and have outlived their step are the growth.
// Their ages are counted both in tensors and in seconds: a job may hold a device for long before its first step, and a
// loop that leaks may make few tensors after one that made many.

const (
	// They are listed when the floor has risen by half of what can be a finding, and again whenever that or the job's
	// work has doubled.
	listedGrowth = trend.SmallestFinding / 2
	// This first share of the work or the time is start-up, and this last share of both may be the running step.
	startUpShare, runningShare = 0.25, 0.125
	// The first rise is mostly the first step, in which no tensor has had the time to outlive another. A census then
	// would see nothing of a leak, and hold up the one that could. So it waits for this many seconds.
	firstCensusWait = 0.5
)

type survivorSearch struct {
	began, firstListedAt, listedAt float64
	growth, work                   float64 // the rise of the floor and the count of tensors, at the last listing
	judged                         int     // samples
	lacksCensus                    bool
}

func (s *survivorSearch) wantsCensus(now float64) bool {
	return s.lacksCensus && now >= s.firstListedAt+firstCensusWait
}

func (r *Reader) searchSurvivors(p *Process, times, floor []float64) {
	s := &p.devices.search
	if len(floor) == s.judged || len(p.devices.live) == 0 {
		return
	}
	s.judged, s.began = len(floor), times[0]
	rise, work := trend.Of(times, floor, 0, units.MiB), float64(p.Table.Header.TensorSerial)
	isDue := rise.Growth >= 2*s.growth || work >= 2*s.work
	if rise.Ongoing && rise.Growth >= listedGrowth && isDue && r.writeSurvivors(p, r.Tree.Now, p.devices.survivors(r.Tree.Now), nil, nil) {
		s.growth, s.work, s.listedAt, s.lacksCensus = rise.Growth, work, r.Tree.Now, true
		s.firstListedAt = cmp.Or(s.firstListedAt, s.listedAt)
	}
}

// survivors leaves out the stacks that made theirs all at once, as an optimizer's first step does, unless all did.
func (d *devices) survivors(now float64) []liveTensor {
	all := slices.DeleteFunc(slices.Clone(d.live), func(t liveTensor) bool { return t.bytes == 0 })
	var work float64
	for _, tensor := range all {
		work = max(work, float64(tensor.serial))
	}
	span := now - d.search.began
	all = slices.DeleteFunc(all, func(t liveTensor) bool {
		ofWork, ofTime := float64(t.serial)/work, (t.since-d.search.began)/span
		return min(ofWork, ofTime) < startUpShare || min(ofWork, ofTime) > 1-runningShare
	})
	repeats := map[record.StackID]bool{}
	for _, tensor := range all {
		repeats[tensor.stack] = repeats[tensor.stack] || tensor.since-d.firstSeen[tensor.stack] > runningShare*span
	}
	if repeated := slices.DeleteFunc(slices.Clone(all), func(t liveTensor) bool { return !repeats[t.stack] }); len(repeated) > 0 {
		return repeated
	}
	return all
}

// writeSurvivors reports whether there were any at a time. Labels and paths are nil without a census.
func (r *Reader) writeSurvivors(p *Process, at float64, tensors []liveTensor, labels []probeipc.Label, paths *PathIndex) bool {
	bySerial := map[uint32]probeipc.Label{}
	for _, label := range labels {
		bySerial[label.Serial] = label
	}
	survivors := record.Survivors{Time: at, Process: p.ID}
	places := map[record.DeviceHeld]int{}
	for _, tensor := range tensors {
		label, isLabelled := bySerial[tensor.serial]
		key := record.DeviceHeld{Held: record.Held{Source: record.Source{Stack: tensor.stack}}, Ordinal: tensor.ordinal}
		if paths != nil && !isLabelled {
			continue
		} else if paths != nil {
			key.Reach, key.Link = ReachOf(label), paths.Number(label.Link)
		}
		if _, found := places[key]; !found {
			places[key], survivors.Held = len(survivors.Held), append(survivors.Held, key)
			r.Stacks.Write(tensor.stack)
		}
		// The format counts the hops to the storage, which is one before its data.
		held := &survivors.Held[places[key]]
		held.Bytes, held.Count, held.Hops = held.Bytes+tensor.bytes, held.Count+1, max(held.Hops, int(label.Hops)-1)
	}
	survivors.Links = cmp.Or(paths, &PathIndex{}).Links
	if len(survivors.Held) > 0 {
		r.Out.Add(record.Line{GPU: &record.GPULine{Survivors: &survivors}})
	}
	return len(survivors.Held) > 0
}

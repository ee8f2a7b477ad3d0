package recordtest

import (
	"cmp"
	"slices"
	"syscall"

	"whymem/internal/record"
	"whymem/internal/units"
)

type builder struct {
	*record.Recording
	// frames has the ID of each frame, by the frame without its ID.
	frames map[record.Frame]record.StackID
}

// Record builds the recording.
func (j Job) Record() *record.Recording {
	b := builder{frames: map[record.Frame]record.StackID{}, Recording: &record.Recording{
		Header: record.Header{Format: record.Format, Limits: append(slices.Clone(j.Limits), RAM)}, Cells: j.Cells,
		Frames: record.Frames{}, Processes: map[int]record.Process{}, Files: map[int]record.File{}, Packages: map[string]string{},
	}}
	if j.Times == nil {
		j.Times = Every(0.25, 24)
	}
	for _, time := range j.Times {
		b.Samples = append(b.Samples, record.Sample{Time: time, Machine: record.Machine{
			Available: bytesAt(j.Available, time), Charged: bytesAt(j.Charged, time),
			Reclaimable: bytesAt(j.Reclaimable, time), ShmUsed: bytesAt(j.ShmUsed, time),
		}})
	}
	for i, process := range j.Processes {
		b.addProcess(i+1, process)
	}
	for i, file := range j.Files {
		b.addFile(i+1, file)
	}
	if r := j.Refusal; r != nil {
		b.Refusal = &record.Refusal{Time: r.Time, Process: 1, Bytes: int64(r.MiB * units.MiB), Stack: b.stack(Site{Line: r.Line})}
	}
	if end := j.End; end != nil {
		Ended(b.Recording, end.Code, syscall.Signal(end.Signal), end.OOMKills)
	}
	return b.Recording
}

// stack returns 0 for the zero site.
func (b builder) stack(site Site) (id record.StackID) {
	push := func(frame record.Frame) {
		frame.Parent = id
		id = b.frames[frame]
		if id == 0 {
			id = record.StackID(len(b.Frames) + 1)
			b.frames[frame], frame.ID = id, id
			b.Frames[id] = frame
		}
	}
	if site.Cell != 0 {
		name := record.Cell{Number: site.Cell}.Name()
		push(record.Frame{Phase: name})
		push(record.Frame{File: name, Line: site.Line, Function: "<module>"})
	} else if site.Line != 0 {
		push(record.Frame{File: "/src/job.py", Line: site.Line, Function: "main"})
	}
	if site.Import != "" {
		push(record.Frame{File: "<frozen importlib._bootstrap>", Line: 1, Function: "_find_and_load"})
		push(record.Frame{File: "/env/site-packages/" + site.Import + "/__init__.py", Line: 1, Function: "<module>"})
	}
	if site.Library != "" {
		push(record.Frame{Library: site.Library})
	}
	return id
}

func (b builder) source(block Block) record.Source {
	return record.Source{Kind: cmp.Or(block.Kind, record.Malloc), Stack: b.stack(block.Site), Thread: b.stack(Site{Line: block.Thread})}
}

func (b builder) addProcess(id int, p Process) {
	process := record.Process{
		ID: id, PID: 99 + id, Parent: min(id-1, 1), Command: []string{cmp.Or(p.Program, "python")}, Forked: p.Inherited != nil,
		Origin: b.stack(Site{Line: p.StartedBy}), Probed: !p.IsUnprobed, Allocator: p.Allocator, Interval: int64(p.Interval * units.MiB),
	}
	if p.Program == "" && process.Probed {
		process.Python, process.HasStacks = "3.12.0", true
	}
	b.Processes[id] = process

	var peak int64
	var peakTime float64
	for i := range b.Samples {
		sample := &b.Samples[i]
		if sample.Time < p.From || p.To > 0 && sample.Time >= p.To {
			continue
		}
		usage := b.usage(id, p, sample.Time-p.From)
		sample.Processes = append(sample.Processes, usage)
		if usage.Anon >= peak {
			peak, peakTime = usage.Anon, sample.Time
		}
	}
	b.addCensus(id, p, peakTime)
	for _, blame := range p.Blames {
		blame.Process = id
		blame.Sites = []record.Amount{{Source: b.source(Block{Site: Site{Line: blame.Line, Import: blame.Import}}), Bytes: units.MiB}}
		if blame.PinnedAt > 0 {
			blame.Pins = []record.Pin{{Stack: b.source(Block{Site: Site{Line: blame.PinnedAt}}).Stack, Bytes: units.GiB, Live: units.MiB}}
		}
		b.Blames = append(b.Blames, blame.Blame)
	}
}

func (b builder) usage(id int, p Process, age float64) record.Usage {
	u := record.Usage{
		ID: id, File: bytesAt(p.File, age), Shmem: bytesAt(p.Shmem, age), Swap: bytesAt(p.Swap, age), Tables: bytesAt(p.Tables, age),
		Burst: bytesAt(p.Burst, age), Inherited: bytesAt(p.Inherited, age), Outside: bytesAt(p.Outside, age), ArenaUse: p.ArenaUse,
	}
	u.Anon = bytesAt(p.Slack, age) + u.Outside + u.Inherited - u.Swap
	if p.Copied != nil {
		const pageBytes = 4096
		u.Copied = bytesAt(p.Copied, age)
		u.Faults, u.CopiedAt = u.Copied/pageBytes, u.Copied/pageBytes
	}
	for _, block := range p.Blocks {
		amount := record.Amount{Source: b.source(block), Bytes: bytesAt(block.MiB, age), Count: int(valueAt(block.Count, age))}
		u.Heap = append(u.Heap, amount)
		if block.Kind != record.Small { // those lie inside the arenas
			u.Anon += amount.Bytes
		}
	}
	return u
}

func (b builder) addCensus(id int, p Process, time float64) {
	census := record.Census{Time: time, Process: id, Status: cmp.Or(p.CensusStatus, record.Complete)}
	if p.ArrowLive > 0 {
		census.Arrow = new(int64(p.ArrowLive * units.MiB))
	}
	for _, block := range p.Blocks {
		for _, held := range block.Held {
			last := 0
			for _, link := range held.Path {
				link.Parent = last
				census.Links = append(census.Links, link)
				last = len(census.Links)
			}
			bytes := int64(held.Share * float64(bytesAt(block.MiB, time-p.From)))
			census.Held = append(census.Held, record.Held{Source: b.source(block), Reach: held.Reach, Link: last, Bytes: bytes})
		}
	}
	if len(census.Held) > 0 {
		b.Censuses = append(b.Censuses, census)
	}
}

func (b builder) addFile(id int, f File) {
	b.Files[id] = record.File{ID: id, Kind: f.Kind, Path: f.Path, Pattern: cmp.Or(f.Pattern, f.Path), Stack: b.stack(f.Site)}
	for i := range b.Samples {
		sample := &b.Samples[i]
		usage := record.FileUsage{ID: id, Bytes: bytesAt(f.MiB, sample.Time), Summed: bytesAt(f.Summed, sample.Time), Count: max(f.Count, 1)}
		sample.Files = append(sample.Files, usage)
	}
}

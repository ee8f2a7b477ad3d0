package long

import (
	"fmt"
	"io"

	"whymem/internal/record"
	"whymem/internal/units"
)

// The lines of train.py that a report should name, and what holds the leak.
const (
	LeakLine       = 71
	SpikeLine      = 88
	WorkerLeakLine = 23
	LeakHolder     = "history"
)

// SpikeBytes is the height of a Training's spike.
const SpikeBytes = 20 * units.GiB

const (
	workers = 8
	// As many sources as real jobs of torch have: those of imports, and those that come and go in each kind of process.
	importSites, trainerSites, workerSites, libraries = 150, 60, 25, 80

	interval              = 256 * units.KiB
	importBytes, fileSize = units.MiB, units.MiB
	// Beside its imports the trainer has a model and slack. Activations come and go in it, and a batch in each worker.
	modelBytes, slackBytes, activations, batch = 2 * units.GiB, 80 * units.MiB, 600 * units.MiB, 40 * units.MiB
	// A worker copies this much of the interpreter in its first seconds.
	warmUpCopies, warmUpSeconds = 30 * units.MiB, 5
)

// Training is a trainer with eight workers, which are forked anew for each epoch.
type Training struct {
	Seconds, Epoch float64
	// Leak is the trainer's and WorkerLeak each worker's, in bytes a second.
	Leak, WorkerLeak float64
	// SpikeAt is when the trainer takes SpikeBytes more for ten seconds, or 0.
	SpikeAt float64
	// HasGPU adds the readings of one GPU, on which the trainer's tensors grow by GPULeak.
	HasGPU  bool
	GPULeak float64
	Seed    uint64
}

type member struct {
	record.Usage
	born float64
	// passing is what comes and goes.
	passing     int64
	blames      int
	blame       *record.Blame
	isAnnounced bool
	written     map[record.Source]int64
}

type training struct {
	Training
	*recorder
	frames                          record.StackID
	imports, inTrainer, inWorker    []record.Source
	model, leak, spike, workersLeak record.Source
	fork                            record.StackID
	members                         []*member
	nextID                          int
	// seen is the leak at the last census, and lastGPU the time of the last reading of the GPU.
	seen    int64
	lastGPU float64
}

// Write writes the recording's lines.
func (job Training) Write(out io.Writer) (Truth, error) {
	t := &training{Training: job, recorder: newRecorder(out, job.Seed)}
	t.writeCode()
	t.members = []*member{t.newMember()}
	return t.run(job.Seconds, t.read, t.sample, t.files)
}

func (t *training) frame(frame record.Frame) record.StackID {
	t.frames++
	frame.ID = t.frames
	t.Add(record.Line{Frame: &frame})
	return frame.ID
}

// site is a line of train.py, some frames of torch below it, and the native caller.
func (t *training) site(parent record.StackID, line int, source string) record.Source {
	id := t.frame(record.Frame{Parent: parent, File: "/home/user/project/train.py", Line: line, Function: "main", Source: source})
	if source == "import torch" {
		id = t.frame(record.Frame{Parent: id, File: "<frozen importlib>", Function: "import"})
	}
	const torch = "/opt/env/lib/python3.12/site-packages/torch/"
	for range 1 + t.random.IntN(4) {
		file := fmt.Sprintf("%snn/modules/layer%d.py", torch, t.random.IntN(40))
		id = t.frame(record.Frame{Parent: id, File: file, Line: 1 + t.random.IntN(2000), Function: "Module._call_impl"})
	}
	id = t.frame(record.Frame{Parent: id, Library: torch + "lib/libc10.so", Offset: t.random.Uint64N(1 << 20)})
	return record.Source{Kind: record.Malloc, Stack: id}
}

func (t *training) writeCode() {
	for range importSites {
		t.imports = append(t.imports, t.site(0, 3, "import torch"))
	}
	for i := range trainerSites {
		t.inTrainer = append(t.inTrainer, t.site(0, 40+i%20, "hidden = self.layers[depth](hidden, mask=mask)"))
	}
	t.fork = t.frame(record.Frame{File: "/home/user/project/train.py", Line: 66, Function: "main", Source: "for batch in loader:"})
	for i := range workerSites {
		t.inWorker = append(t.inWorker, t.site(t.fork, 10+i%8, "image = transform(decode(self.paths[index]))"))
	}
	t.model, t.leak = t.site(0, 30, "model = Transformer(config)"), t.site(0, LeakLine, LeakHolder+".append(loss)")
	t.spike, t.workersLeak = t.site(0, SpikeLine, "scores = queries @ keys.T"), t.site(t.fork, WorkerLeakLine, "self.cache[index] = image")
	for id := 1; id <= libraries; id++ {
		path := fmt.Sprintf("/opt/env/lib/python3.12/site-packages/torch/lib/libpart%d.so", id)
		t.Add(record.Line{File: &record.File{ID: id, Kind: record.LibraryFile, Path: path, Pattern: path, Stack: t.imports[id].Stack}})
	}
	t.Add(record.Line{File: &record.File{ID: libraries + 1, Kind: record.SharedFile, Path: "/dev/shm/torch_22310_4074848634_24", Pattern: "/dev/shm/torch_*_*_*"}})
	if t.HasGPU {
		t.Add(record.Line{GPU: &record.GPULine{Device: &record.Device{ID: 1, UUID: "GPU-1", Name: "H100", Instance: record.Unknown, Total: 80 * units.GiB}}})
		t.Add(record.Line{GPU: &record.GPULine{Numbering: &record.Numbering{Process: 1, Devices: []int{1}}}})
	}
}

func (t *training) newMember() *member {
	t.nextID++
	return &member{Usage: record.Usage{ID: t.nextID, Threads: 4}, born: t.now, written: map[record.Source]int64{}}
}

// lasting gives the amounts of a process that do not come and go.
func (t *training) lasting(m *member, visit func(record.Source, int64)) {
	if m.ID != 1 {
		visit(t.workersLeak, pages(t.WorkerLeak*(t.now-m.born)))
		return
	}
	visit(t.model, modelBytes)
	visit(t.leak, pages(t.Leak*t.now))
	if t.SpikeAt > 0 && t.now >= t.SpikeAt && t.now < t.SpikeAt+10 {
		visit(t.spike, SpikeBytes)
	} else {
		visit(t.spike, 0)
	}
}

func (t *training) read() (rss int64) {
	isNewEpoch := len(t.members) == 1 || t.now-t.members[1].born >= t.Epoch
	if trainer := t.members[0]; trainer.Anon > 0 && isNewEpoch {
		t.members = t.members[:1]
		for range workers {
			worker := t.newMember()
			worker.Inherited, t.members = trainer.Anon, append(t.members, worker)
		}
	}
	for _, m := range t.members {
		m.Faults += t.random.Int64N(4000)
		if m.ID == 1 {
			m.passing, m.File, m.Steps = t.upTo(activations), libraries*fileSize, int64(3*t.now)
			m.Anon = importSites*importBytes + slackBytes + t.upTo(slackBytes/4)
		} else {
			m.passing, m.File, m.Shmem = t.upTo(batch), libraries*fileSize/4, t.upTo(batch/4)
			m.Anon = m.Inherited + t.upTo(batch/10)
			t.copyPages(m)
		}
		m.Anon += m.passing
		t.lasting(m, func(_ record.Source, bytes int64) { m.Anon += bytes })
		m.Tables, m.ArenaUse = pages(float64(m.Anon)/400), float64(900+t.random.IntN(60))/1000
		rss += m.Anon + m.File + m.Shmem
	}
	t.takeCensus()
	t.readGPU()
	return rss
}

// copyPages has a blame for the next sample whenever a worker's copies have doubled.
func (t *training) copyPages(m *member) {
	m.Copied, m.CopiedAt = pages(warmUpCopies*min((t.now-m.born)/warmUpSeconds, 1)), m.Faults
	if m.Copied < warmUpCopies/4<<m.blames {
		return
	}
	m.blames++
	blame := record.Blame{Time: t.now, Process: m.ID, Topic: record.CopiedPages}
	for i, source := range t.imports[:7] {
		blame.Sites = append(blame.Sites, record.Amount{Source: record.Source{Stack: source.Stack}, Bytes: 1 + t.upTo(m.Copied>>(i+1))})
	}
	m.blame = &blame
}

// takeCensus does so when the leak has doubled.
func (t *training) takeCensus() {
	leaked := pages(t.Leak * t.now)
	if leaked-2*t.seen < 32*units.MiB {
		return
	}
	t.seen = leaked
	census := record.Census{Time: t.now, Process: 1, Status: record.Complete, Objects: 900_000, Pause: 0.25, Links: []record.Link{
		{Kind: record.ModuleLink, Label: "__main__"}, {Parent: 1, Edge: LeakHolder, Type: "list", Length: int64(3 * t.now)},
		{Parent: 1, Edge: "model", Type: "Transformer"},
	}}
	census.Held = []record.Held{
		{Source: t.leak, Reach: record.Rooted, Link: 2, Bytes: leaked}, {Source: t.model, Reach: record.Rooted, Link: 3, Bytes: modelBytes},
	}
	for _, source := range t.inTrainer[:trainerSites/4] {
		census.Held = append(census.Held, record.Held{Source: source, Reach: record.Rooted, Link: 3, Bytes: t.upTo(activations / 15)})
	}
	t.Add(record.Line{Census: &census})
}

func (t *training) readGPU() {
	if !t.HasGPU || t.now-t.lastGPU < t.now/300 {
		return
	}
	t.lastGPU = t.now
	live := 8*units.GiB + pages(t.GPULeak*t.now)
	reserved, context := live+units.GiB, int64(500*units.MiB)
	tenant := record.GPUProcessUsage{Process: 1, Bytes: reserved + context, Busy: new(true)}
	t.Add(record.Line{GPU: &record.GPULine{Sample: &record.GPUSample{
		Time: t.now, Devices: []record.DeviceUsage{{ID: 1, Used: tenant.Bytes, Processes: []record.GPUProcessUsage{tenant}}},
	}}})
	t.Add(record.Line{GPU: &record.GPULine{Torch: &record.TorchSample{Time: t.now, Process: 1, Devices: []record.TorchUsage{{
		Allocated: live + t.upTo(16*units.MiB), Reserved: reserved, PeakAllocated: reserved, Allocations: int64(900 * t.now),
	}}}}})
}

func (t *training) sample() (usages []record.Usage) {
	for _, m := range t.members {
		usage, busy := m.Usage, t.inWorker
		change := func(source record.Source, bytes int64) {
			if was := m.written[source]; max(bytes-was, was-bytes) >= 64*units.KiB || bytes == 0 && was != 0 {
				m.written[source], usage.Heap = bytes, append(usage.Heap, record.Amount{Source: source, Bytes: bytes})
			}
		}
		if m.ID == 1 {
			busy = t.inTrainer
			for _, source := range t.imports {
				change(source, importBytes)
			}
		}
		t.lasting(m, change)
		// At any moment a quarter of the busy sites have a block.
		shares, picks := make([]int64, len(busy)), int64(len(busy)/4)
		for range picks {
			shares[t.random.IntN(len(busy))] += m.passing/picks + t.upTo(interval) - interval/2
		}
		for _, i := range t.random.Perm(len(busy)) {
			change(busy[i], max(shares[i], 0))
		}
		if !m.isAnnounced {
			m.isAnnounced = true
			t.announce(t.describe(m))
		}
		if m.blame != nil {
			t.Add(record.Line{Blame: m.blame})
		}
		usages, m.blame = append(usages, usage), nil
	}
	return usages
}

func (t *training) describe(m *member) record.Process {
	process := record.Process{
		ID: m.ID, PID: 20_000 + m.ID, Command: []string{"/opt/env/bin/python", "train.py", "--config", "configs/large.yaml"},
		Probed: true, Python: "3.12.11", HasStacks: true, HasCensus: true, Allocator: "glibc", Interval: interval,
	}
	if m.ID != 1 {
		process.Parent, process.Forked, process.Origin = 1, true, t.fork
	}
	return process
}

func (t *training) files() (files []record.FileUsage) {
	for id := 1; id <= libraries && t.Samples == 0; id++ {
		files = append(files, record.FileUsage{ID: id, Bytes: fileSize, Count: 1})
	}
	shared := sharedBy(t.members)
	return append(files, record.FileUsage{ID: libraries + 1, Bytes: shared, Summed: shared, Count: 16})
}

func sharedBy(members []*member) (bytes int64) {
	for _, m := range members {
		bytes += m.Shmem
	}
	return bytes
}

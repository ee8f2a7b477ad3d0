package heap

import (
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// Usage returns a process's part of a sample, and writes the frames and blames that go before it.
func (r *Reader) Usage(p *Process) record.Usage {
	r.writeBlames(p)
	burst := max(p.highest-p.Status.Anon, 0)
	p.highest = 0
	running := p.Running(p.running)
	r.Stacks.Write(running)
	return record.Usage{
		Running: running,
		ID:      p.ID, Anon: p.Status.Anon, File: p.Status.File, Shmem: p.Status.Shmem, Swap: p.Status.Swap,
		Tables: p.Status.Tables, Faults: p.Stat.Faults, CPU: p.Stat.CPU, Threads: p.Stat.Threads, Steps: p.steps, Burst: burst,
		Inherited: max(p.Inherited, 0), Copied: p.sharing.copied, CopiedAt: p.sharing.faults,
		Outside: p.outside + p.Adopted, ArenaUse: p.arenas.share, Heap: r.changedAmounts(p.heap),
	}
}

func (r *Reader) changedAmounts(h *heap) (changed []record.Amount) {
	for source := range h.dirty {
		amount, written := h.amounts[source], h.written[source]
		amount.Source = source
		if !record.WorthWriting(amount.Bytes, written.Bytes) && amount.Count == written.Count {
			continue
		}
		h.written[source] = amount
		if amount.Bytes == 0 && amount.Count == 0 {
			delete(h.written, source)
		}
		if amount.Bytes >= trend.SmallestSite {
			r.Stacks.FindSymbol(source.Stack)
		}
		r.Stacks.Write(source.Stack)
		r.Stacks.Write(source.Thread)
		changed = append(changed, amount)
	}
	clear(h.dirty)
	return changed
}

// SummedRSS includes the bursts since the last tick.
func (r *Reader) SummedRSS() (sum int64) {
	for _, p := range r.Processes {
		sum += p.Status.Resident() + p.burst
	}
	return sum
}

// Copied is what forks have copied, which is in no process's RSS.
func (r *Reader) Copied() (sum int64) {
	for _, p := range r.Processes {
		sum += p.sharing.copied
	}
	return sum
}

// EndReading calls write, which may take the processes' Usage, and then forgets the bursts of this reading.
func (r *Reader) EndReading(write func()) {
	for _, p := range r.Processes {
		p.highest = max(p.highest, p.Status.Anon+p.burst)
	}
	write()
	for _, p := range r.Processes {
		p.burst, p.burstsBy = 0, nil
	}
}

package guard

import (
	"cmp"
	"math"
	"syscall"
	"time"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// Relief is asked for again at this interval. It is noted only after the longer pause, since a job that hovers at
	// the line would otherwise fill the recording.
	reliefEvery, noteReliefAfter = 250 * time.Millisecond, time.Second
	// Near a limit the readings may take a tenth of a core, and more only while the job is rising towards it.
	restAfterReading = 10
	// Mapped files may take this share of the headroom: twice that would leave none while they are being dropped.
	mappedShare         = 0.5
	smallestMappedBound = 4 * units.MiB
	// A change of one part in so many is worth writing to every process.
	mappedBoundParts = 8
)

// watchLimits reads each limit, acts on it, and returns how long the next reading can wait.
func (g *Guard) watchLimits() time.Duration {
	began := time.Now()
	g.family.refresh()
	machine, _ := g.family.proc.Meminfo()
	seen := *g.observed.Load()
	anon := g.family.total(ofJob).keptAnon() // a fork that begins or ends during an import is no part of it
	if seen.Importing {
		g.imported += anon - g.anon
	}
	g.anon = anon

	wait, headroom, isRising := longestWait, int64(math.MaxInt64), false
	for _, gauge := range g.gauges {
		r, ok := gauge.read(g.family, machine, seen)
		if !ok {
			continue
		}
		r.imported = g.imported
		a := gauge.policy.assess(time.Since(g.started).Seconds(), r)
		if snapshots := g.family.snapshots(); a.stage >= needsSignal && !gauge.isCounted() && len(snapshots) > 0 {
			// The kernel's total has their memory too, and the job may fit without them.
			for _, snapshot := range snapshots {
				snapshot.send(syscall.SIGKILL)
			}
			a.stage, a.wait = needsRelief, shortestWait
		}
		g.act(gauge, r, a)
		g.measureIfDrifted(gauge, r, a, machine)
		wait, headroom = min(wait, a.wait), min(headroom, a.headroom)
		isRising = isRising || (gauge.CanKill() && a.rate*longestWait.Seconds() > float64(a.headroom))
	}
	g.headroom.Store(headroom)
	if isRising {
		return wait
	}
	return max(wait, min(restAfterReading*time.Since(began), longestWait))
}

// act begins what a stage calls for. A stop's signals are sent by continueStop, straight after this reading.
func (g *Guard) act(gauge *gauge, r reading, a assessment) {
	action := record.Action{Did: record.Relieved, Limit: &r.Limit, Used: r.Bytes - a.headroom}
	if a.stage >= needsRelief && time.Since(g.relievedAt) >= reliefEvery {
		if gauge.stage == far && time.Since(g.relievedAt) >= noteReliefAfter {
			g.note(action)
		}
		g.relievedAt = time.Now()
		g.call(Recorder.Relieve)
	}
	action.Rate = a.rate
	if a.stage >= needsSignal && g.stop == nil && len(g.family.jobMembers()) > 0 {
		switch {
		case !g.Interrupts:
			g.beginStop(action, cmp.Or(g.Signal, syscall.SIGTERM), g.grace)
		case a.stage == needsKill:
			g.beginStop(action, syscall.SIGKILL, 0)
		default:
			g.interrupt(action)
		}
	}
	if a.stage == needsKill && g.stop != nil {
		g.kill(action)
	}
	gauge.stage = a.stage
	if gauge.Counts.CountsFiles() {
		g.sendMappedBound(gauge, g.mappedBound(r))
	}
}

func (g *Guard) sendMappedBound(gauge *gauge, bound int64) {
	change := max(bound-gauge.mappedBound, gauge.mappedBound-bound)
	if change > bound/mappedBoundParts && g.call(func(recorder Recorder) { recorder.BoundMapped(bound) }) {
		gauge.mappedBound = bound
	}
}

// mappedBound is this task's share. The mapped pages reduce the headroom that it comes from, so it settles lower.
func (g *Guard) mappedBound(r reading) int64 {
	return max(int64(mappedShare*float64(r.Bytes-r.used))/int64(g.family.tasks()), smallestMappedBound)
}

// measureIfDrifted asks for the costly figures when the cheap ones may have drifted by a good part of the headroom.
func (g *Guard) measureIfDrifted(gauge *gauge, r reading, a assessment, machine procfs.Meminfo) {
	if !gauge.isCounted() || gauge.Counts == limit.SummedRSS || gauge.Counts == limit.Anonymous {
		return
	}
	all := g.family.total(ofJob, ours, neighbour)
	notable := unseenShare * float64(max(a.headroom, smallestReserve))
	if upperBound := r.used + all.over.Anon + all.over.Lazy; a.stage > far || float64(upperBound) >= (1-reliefShare)*float64(r.Bytes) {
		g.surveyor.consider(g.family, all, notable)
	}
	if drift := max(machine.Shmem-g.shmem, g.shmem-machine.Shmem); float64(drift) > notable {
		if g.call(Recorder.MeasureShared) {
			g.shmem = machine.Shmem
		}
	}
}

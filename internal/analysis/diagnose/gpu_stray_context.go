package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

var gpuStrayContext = Cause{
	Name:  "gpu-stray-context",
	Brief: "a process holds a CUDA context on a GPU that it does no work on",
	Means: `A CUDA call that names no device goes to the thread's current one, which is cuda:0 until it is set, and makes
a context there: 300 MiB to over 1 GiB, for as long as the process lives. With a rank for each GPU they all land on the
first, and if that one is full the call fails. The site is the line that made the context; the holder is the device.`,
	Bad: `model.to(f"cuda:{rank}")
state = torch.load(path)            # goes to the device it was saved from`,
	Fixed: `torch.cuda.set_device(rank)         # before any other CUDA call
model.to(f"cuda:{rank}")
state = torch.load(path, map_location="cpu")`,
}

const (
	// A context takes 300 to 600 MiB with lazy loading, and up to 1 GiB or a little more without.
	lazyContext, eagerContext, largestContext = 640 * units.MiB, units.GiB, 1536 * units.MiB
	// By size alone, a process works on another device if it holds this many times as much there; twice that if its
	// holding is too large for a lazy context, and so may be a small stage of a model.
	workFactor = 2
	// An idle context stays within this of its size, and two made in the same way are as close.
	contextWander = 32 * units.MiB
)

// stray is a context that does no work.
type stray struct {
	*ledger.Tenancy
	evidence string
	isGuess  bool
}

// isLevel allows for a reading in the middle of a context's making, and one in the middle of its end.
func isLevel(track ledger.Track) bool {
	peak := track.Bytes.Peak()
	for i := 1; i < len(track.Bytes)-1; i++ {
		if track.Bytes[i] < peak-contextWander && track.Times[i] > track.Times[0]+shortestJudged/2 {
			return false
		}
	}
	return true
}

// hasTwin reports whether another rank holds as much on the same device, and also has more on a device of its own.
func (g *gpuAnalysis) hasTwin(t, home *ledger.Tenancy) bool {
	return slices.ContainsFunc(t.GPU.Tenancies, func(twin *ledger.Tenancy) bool {
		its := g.workplace(twin.Process.ID, t.GPU)
		return twin != t && math.Abs(twin.Peak()-t.Peak()) <= contextWander &&
			its != nil && its.GPU != home.GPU && its.Peak() > twin.Peak()+contextWander
	})
}

// mayBeAboutToWork is true of a new context in a job that still runs, or that failed before it could use it. One on
// cuda:0, or from a call that does no work, is an accident all the same.
func (g *gpuAnalysis) mayBeAboutToWork(t *ledger.Tenancy) bool {
	isCutOff := (g.failure != nil || g.hasFailed()) && t.Ordinal != 0 && !g.callIn(t.Creation).isIdle
	return t.To-t.From < shortestJudged && (g.report.Job.End == Running || isCutOff)
}

func (g *gpuAnalysis) judgeContext(t *ledger.Tenancy) (found stray, isStray bool) {
	if g.isFailedLoad(t) {
		return stray{Tenancy: t, evidence: onlyLoaded}, true
	}
	if g.works(t) || g.mayBeAboutToWork(t) {
		return found, false
	}
	home, bytes := g.workplace(t.Process.ID, t.GPU), t.Peak()
	found = stray{Tenancy: t, evidence: g.idleByTorch(t)}
	if t.Reserved.Bytes.Peak() == 0 && !isLevel(t.Driver) {
		return found, false // another library allocates there
	}
	switch {
	case home == nil:
		// A helper with no GPU of its own, beside a process that works. A rank that waits for its turn is not one.
		return found, found.evidence != "" && bytes > 0 && bytes <= lazyContext && g.report.Job.End != Running &&
			t.To-t.From >= max(shortestJudged, g.Duration()/2) && slices.ContainsFunc(t.GPU.Tenancies, g.works)
	case found.evidence != "":
		return found, g.works(home) || bytes > 0 && len(home.Torch) == 0 && home.Peak() >= workFactor*bytes
	case bytes == 0:
		found.evidence = "the call that made it does no work there"
		return found, g.callIn(t.Creation).isIdle && g.works(home)
	}
	found.evidence = "its size there is a bare context's, and never changes"
	switch {
	case t.Idle > 0 && isBusy(home):
		found.evidence = "the driver saw it run nothing there"
		return found, true
	case g.callIn(t.Creation).isIdle:
		return found, g.works(home)
	case g.hasTwin(t, home):
		return found, home.Peak() > bytes+contextWander
	case bytes <= lazyContext:
		return found, home.Peak() >= workFactor*bytes
	default:
		found.isGuess = !g.loading.isEager
		return found, bytes <= eagerContext && home.Peak() >= 2*workFactor*bytes
	}
}

func (g *gpuAnalysis) findStrayContexts() {
	for _, gpu := range g.GPUs {
		var strays []stray
		for _, tenancy := range gpu.Tenancies {
			if found, isStray := g.judgeContext(tenancy); isStray {
				strays, g.strays[tenancy] = append(strays, found), true
			}
		}
		if failed := g.ranOutOn(gpu) && g.failure.isStray; len(strays) > 0 || failed {
			g.addStrays(gpu, strays, failed)
		}
	}
}

// heldAtOnce is the most that some contexts took together. Workers that replace each other do not add up.
func heldAtOnce(strays []stray) (most float64) {
	sizes := make([]float64, len(strays))
	for i, s := range strays {
		sizes[i] = cmp.Or(trend.Median(s.Driver.Bytes[len(s.Driver.Bytes)/2:]), s.Peak())
	}
	for _, one := range strays {
		var together float64
		for i, other := range strays {
			// Ranks that end together may each be seen in a different reading.
			if other.From <= one.To && one.To <= other.To+shortestJudged/2 {
				together += sizes[i]
			}
		}
		most = max(most, together)
	}
	return most
}

func (g *gpuAnalysis) addStrays(gpu *ledger.GPU, strays []stray, failed bool) {
	finding := Finding{Cause: gpuStrayContext.Name, Holders: []string{deviceHolder(gpu)}, IsGuess: true}
	bytes, sites := heldAtOnce(strays), newTally()
	for _, s := range strays {
		origin, _ := ledger.OriginOf(g.Frames, s.Creation, s.Process.Origin)
		sites.add(origin.Site, s.Creation, max(s.Peak(), 1))
		finding.IsGuess, finding.IsSizeUnknown = finding.IsGuess && s.isGuess, bytes == 0
		if len(finding.Evidence) < mostHolders {
			finding.Evidence = append(finding.Evidence, g.whoWorksWhere(s.Process.ID, gpu)+"; "+s.evidence)
		}
	}
	finding.Summary = fmt.Sprintf("%d processes each hold a context on a GPU that they do no work on", len(strays))
	if len(strays) == 1 {
		finding.Summary = "a process holds a context on a GPU that it does no work on"
	}
	if f := g.failure; failed {
		origin, _ := ledger.OriginOf(g.Frames, f.stack)
		sites.add(origin.Site, f.stack, max(bytes, 1))
		finding.Summary = "a process failed for lack of room on a GPU that it does no work on"
		finding.Evidence = slices.Insert(finding.Evidence, 0, g.whoWorksWhere(f.process, gpu)+"; it failed with: "+f.message)
		finding.IsGuess = finding.IsGuess && g.callIn(f.stack) == otherCall
	}
	if finding.IsGuess {
		finding.Evidence = append(finding.Evidence, "it is a guess, since a small stage of a model on that GPU would look the same")
	}
	call := otherCall
	if finding.Sites = g.sites(sites, bytes); len(finding.Sites) > 0 {
		call = g.callIn(ranked(sites.stacks[finding.Sites[0].Place])[0])
	}
	for i, site := range finding.Sites {
		finding.Sites[i].Via = cmp.Or(g.callerOfTorch(ranked(sites.stacks[site.Place])[0], site.Place), site.Via)
	}
	finding.Remedies = []Remedy{{Text: call.advice}, advice("or let each process see only its own GPU, with CUDA_VISIBLE_DEVICES")}
	if g.loading.lazyWouldHelp && len(strays) > 0 {
		finding.Remedies = append(finding.Remedies, cudaLazy)
	}
	g.add(finding, map[*ledger.GPU]float64{gpu: bytes})
}

func (g *gpuAnalysis) whoWorksWhere(process int, except *ledger.GPU) string {
	if home := g.workplace(process, except); home != nil {
		return fmt.Sprintf("process %d works on %s", g.Processes[process].PID, home.GPU.Label())
	}
	return fmt.Sprintf("process %d works on no GPU", g.Processes[process].PID)
}

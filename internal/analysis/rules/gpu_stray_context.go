package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

var gpuStrayContext = &report.Cause{
	ID:    "gpu-stray-context",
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

var gpuStrayContextRule = register(engine.Rule{Cause: gpuStrayContext, Stage: engine.Devices, Run: onDevices(deviceRule.findStrayContexts)})

const (
	// By size alone, a process works on another device if it holds this many times as much there; twice that if its
	// holding is too large for a lazy context, and so may be a small stage of a model.
	workFactor = 2
	// An idle context stays within this of its size, and two made in the same way are as close.
	contextWander = 32 * units.MiB
)

// stray is a context that does no work.
type stray struct {
	*ledger.GPUUsage
	evidence string
	isGuess  bool
}

// isLevel allows for a reading in the middle of a context's making, and one in the middle of its end.
func isLevel(track ledger.Track) bool {
	peak := track.Bytes.Peak()
	for i := 1; i < len(track.Bytes)-1; i++ {
		if track.Bytes[i] < peak-contextWander && track.Times[i] > track.Times[0]+trend.ShortestJudged/2 {
			return false
		}
	}
	return true
}

// hasTwin reports whether another rank holds as much on the same device, and also has more on a device of its own.
func (g deviceRule) hasTwin(t, home *ledger.GPUUsage) bool {
	return slices.ContainsFunc(t.GPU.Usages, func(twin *ledger.GPUUsage) bool {
		its := g.Workplace(twin.Process.ID, t.GPU)
		return twin != t && math.Abs(twin.Peak()-t.Peak()) <= contextWander &&
			its != nil && its.GPU != home.GPU && its.Peak() > twin.Peak()+contextWander
	})
}

// mayBeAboutToWork is true of a new context in a job that still runs, or that failed before it could use it. One on
// cuda:0, or from a call that does no work, is an accident all the same.
func (g deviceRule) mayBeAboutToWork(t *ledger.GPUUsage) bool {
	isCutOff := (g.Failure != nil || g.HasFailed()) && t.Ordinal != 0 && !g.CallIn(t.Creation).IsIdle
	return t.To-t.From < trend.ShortestJudged && (g.Job.End == report.Running || isCutOff)
}

func (g deviceRule) judgeContext(t *ledger.GPUUsage) (found stray, isStray bool) {
	if g.IsFailedLoad(t) {
		return stray{GPUUsage: t, evidence: cuda.OnlyLoaded}, true
	}
	if g.Works(t) || g.mayBeAboutToWork(t) {
		return found, false
	}
	home, bytes := g.Workplace(t.Process.ID, t.GPU), t.Peak()
	found = stray{GPUUsage: t, evidence: g.IdleByTorch(t)}
	if t.Reserved.Bytes.Peak() == 0 && !isLevel(t.Driver) {
		return found, false // another library allocates there
	}
	switch {
	case home == nil:
		// A helper with no GPU of its own, beside a process that Works. A rank that waits for its turn is not one.
		return found, found.evidence != "" && bytes > 0 && bytes <= cuda.LazyContext && g.Job.End != report.Running &&
			t.To-t.From >= max(trend.ShortestJudged, g.Duration()/2) && slices.ContainsFunc(t.GPU.Usages, g.Works)
	case found.evidence != "":
		return found, g.Works(home) || bytes > 0 && len(home.Torch) == 0 && home.Peak() >= workFactor*bytes
	case bytes == 0:
		found.evidence = "the call that made it does no work there"
		return found, g.CallIn(t.Creation).IsIdle && g.Works(home)
	}
	found.evidence = "its size there is a bare context's, and never changes"
	switch {
	case t.Idle > 0 && cuda.IsBusy(home):
		found.evidence = "the driver saw it run nothing there"
		return found, true
	case g.CallIn(t.Creation).IsIdle:
		return found, g.Works(home)
	case g.hasTwin(t, home):
		return found, home.Peak() > bytes+contextWander
	case bytes <= cuda.LazyContext:
		return found, home.Peak() >= workFactor*bytes
	default:
		found.isGuess = !g.Loading.IsEager
		return found, bytes <= cuda.EagerContext && home.Peak() >= 2*workFactor*bytes
	}
}

func (g deviceRule) findStrayContexts() {
	for _, gpu := range g.GPUs {
		var strays []stray
		for _, gpuUsage := range gpu.Usages {
			if found, isStray := g.judgeContext(gpuUsage); isStray {
				strays = append(strays, found)
			}
		}
		if failed := g.RanOutOn(gpu) && g.Failure.IsStray; len(strays) > 0 || failed {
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
			if other.From <= one.To && one.To <= other.To+trend.ShortestJudged/2 {
				together += sizes[i]
			}
		}
		most = max(most, together)
	}
	return most
}

func (g deviceRule) addStrays(gpu *ledger.GPU, strays []stray, failed bool) {
	finding := engine.Finding{Holders: []string{deviceHolder(gpu)}, IsGuess: true}
	bytes, sites := heldAtOnce(strays), engine.NewSiteTally()
	for _, s := range strays {
		finding.Claims.Contexts = append(finding.Claims.Contexts, s.GPUUsage)
		origin, _ := ledger.OriginOf(g.Frames, s.Creation, s.Process.Origin)
		sites.Add(origin.Site, s.Creation, max(s.Peak(), 1))
		finding.IsGuess, finding.IsSizeUnknown = finding.IsGuess && s.isGuess, bytes == 0
		if len(finding.Evidence) < holders.MaxNamed {
			finding.Evidence = append(finding.Evidence, g.whoWorksWhere(s.Process.ID, gpu)+"; "+s.evidence)
		}
	}
	finding.Summary = fmt.Sprintf("%d processes each hold a context on a GPU that they do no work on", len(strays))
	if len(strays) == 1 {
		finding.Summary = "a process holds a context on a GPU that it does no work on"
	}
	if f := g.Failure; failed {
		origin, _ := ledger.OriginOf(g.Frames, f.Stack)
		sites.Add(origin.Site, f.Stack, max(bytes, 1))
		finding.Summary = "a process failed for lack of room on a GPU that it does no work on"
		finding.Evidence = slices.Insert(finding.Evidence, 0, g.whoWorksWhere(f.Process, gpu)+"; it failed with: "+f.Message)
		finding.IsGuess = finding.IsGuess && g.CallIn(f.Stack) == libraries.OtherCall
	}
	if finding.IsGuess {
		finding.Evidence = append(finding.Evidence, "it is a guess, since a small stage of a model on that GPU would look the same")
	}
	call := libraries.OtherCall
	finding.Sites, finding.OnDevices = g.pass.Sites(sites, bytes), onOne(gpu, bytes)
	for i, site := range finding.Sites.Listed {
		stack := sites.LargestStack(site.Place)
		finding.Sites.Listed[i].Via = cmp.Or(g.callingLibrary(stack, site.Place), site.Via)
		if i == 0 {
			call = g.CallIn(stack)
		}
	}
	finding.Remedies = []report.Remedy{{Text: call.Advice}, advice("or let each process see only its own GPU, with CUDA_VISIBLE_DEVICES")}
	if g.Loading.LazyWouldHelp && len(strays) > 0 {
		finding.Remedies = append(finding.Remedies, lazyLoading)
	}
	g.result.Add(finding)
}

func (g deviceRule) whoWorksWhere(process int, except *ledger.GPU) string {
	if home := g.Workplace(process, except); home != nil {
		return fmt.Sprintf("process %d works on %s", g.Processes[process].PID, home.GPU.Label())
	}
	return fmt.Sprintf("process %d works on no GPU", g.Processes[process].PID)
}

// callingLibrary returns the library's frame that called torch on the way from a site, or nil. That is the line to
// change, where torch's own only does as it is told.
func (g deviceRule) callingLibrary(id record.StackID, site ledger.Place) *ledger.Place {
	for _, frame := range slices.Backward(g.Frames.Stack(id)) {
		if frame.IsUser() || ledger.PlaceOf(frame) == site {
			break
		}
		if _, module, installed := frame.Installed(); installed && !libraries.CallsForOthers(module) {
			return new(ledger.PlaceOf(frame))
		}
	}
	return nil
}

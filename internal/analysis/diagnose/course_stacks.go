package diagnose

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// Share is the memory of one full stack.
type Share struct {
	// Key is a cause in Growth, and a Layer's key in AtPeak.
	Key string
	// Stack is outermost first. It is never empty: memory that has no stack has a frame that says what it is.
	Stack []Frame
	Bytes int64
	// Phase is the whymem.phase() that allocated it, if any. OnGPU is set for device memory.
	Phase string
	OnGPU bool
}

// Frame is one level of a Share's stack.
type Frame struct {
	ledger.Place
	Kind FrameKind
}

// FrameKind says whose code a frame is.
type FrameKind string

// The kinds of frame.
const (
	UserFrame    FrameKind = "user"
	LibraryFrame FrameKind = "library" // Python code that is not the user's
	NativeFrame  FrameKind = "native"  // the caller of malloc or mmap; File is its library
	LabelFrame   FrameKind = "label"   // no code: Function says what the memory is
)

// Name is short: "main (serve.py:46)", "grow in libcache.so", or a label.
func (f Frame) Name() string {
	switch f.Kind {
	case LabelFrame:
		return f.Function
	case NativeFrame:
		return ledger.Place{File: baseName(f.File), Function: f.Function}.String()
	default:
		return f.Function + " (" + ledger.Place{File: f.File, Line: f.Line}.String() + ")"
	}
}

func label(text string) Frame { return Frame{ledger.Place{Function: text}, LabelFrame} }

// Growth splits the findings by stack, in their order. The shares of each add up to its Bytes exactly.
func (c *Course) Growth() []Share {
	if c.growth == nil {
		return nil
	}
	return c.growth()
}

// AtPeak splits the job's memory on the host at PeakSeconds by stack. It adds up to Total at that time.
func (c *Course) AtPeak() []Share {
	if c.atPeak == nil {
		return nil
	}
	return c.atPeak()
}

type stackWeights = map[record.StackID]float64

// splitter shares bytes out in whole numbers whose sum is not changed by the rounding.
type splitter struct {
	*analysis
	shares  []Share
	exact   float64
	rounded int64
}

// add takes site to be where a stack without any frame of the user's was started from.
func (s *splitter) add(share Share, site ledger.Place, stack record.StackID, bytes float64, leaf ...Frame) {
	s.exact += bytes
	if share.Bytes = int64(math.Round(s.exact)) - s.rounded; share.Bytes <= 0 {
		return
	}
	s.rounded += share.Bytes
	for _, frame := range s.Frames.Stack(stack) {
		share.Phase = cmp.Or(share.Phase, frame.Phase)
		switch place := ledger.PlaceOf(frame); {
		case frame.IsImport() || place.File == "":
		case frame.IsUser():
			share.Stack = append(share.Stack, Frame{place, UserFrame})
		case frame.IsPython():
			share.Stack = append(share.Stack, Frame{place, LibraryFrame})
		default:
			share.Stack = append(share.Stack, Frame{place, NativeFrame})
		}
	}
	isSite := func(frame Frame) bool { return frame.Place == site }
	if (record.Frame{File: site.File}).IsUser() && site.Line > 0 && !slices.ContainsFunc(share.Stack, isSite) {
		share.Stack = slices.Insert(share.Stack, 0, Frame{site, UserFrame})
	}
	if share.Stack = append(share.Stack, leaf...); len(share.Stack) == 0 {
		share.Stack = []Frame{label("(no stack is known)")}
	}
	s.shares = append(s.shares, share)
}

// spread shares bytes among stacks by their weights, or gives them to one stack if there are none.
func (s *splitter) spread(share Share, site ledger.Place, weights stackWeights, otherwise record.StackID, bytes float64) {
	stacks, sum := rankedWithSum(weights)
	if len(stacks) == 0 {
		s.add(share, site, otherwise, bytes)
	}
	for _, stack := range stacks {
		s.add(share, site, stack, bytes*weights[stack]/sum)
	}
}

func rankedWithSum[K comparable](weights map[K]float64) (keys []K, sum float64) {
	keys = ranked(weights)
	for _, key := range keys {
		sum += weights[key]
	}
	return keys, sum
}

func (a *analysis) peakByStack() []Share {
	if len(a.Times) == 0 {
		return nil
	}
	at := a.peakSample()
	s, stacks := &splitter{analysis: a}, a.StacksAt(at)
	for _, layer := range layers {
		for _, account := range a.Select(layer.kind) {
			share, bytes := Share{Key: string(layer.kind)}, account.Bytes[at]
			switch {
			case account.Path != "":
				s.add(share, account.Site, account.Stack, bytes, label(fileHolder(account)))
			case account.Stack == 0:
				s.add(share, account.Site, 0, bytes, label(a.partOf(account).Name))
			default:
				s.spread(share, account.Site, stacks[account], account.Stack, bytes)
			}
		}
	}
	return s.shares
}

func (a *analysis) growthByStack() []Share {
	s, risen := &splitter{analysis: a}, a.risenStacks()
	for _, finding := range a.report.Findings {
		share, left := Share{Key: finding.Cause, OnGPU: len(finding.GPUs) > 0}, float64(finding.Bytes)
		if len(finding.Sites) > 0 && finding.Sites[0].tally != nil {
			t, placed := finding.Sites[0].tally, min(finding.Sites[0].tallied, left)
			places, sum := rankedWithSum(t.bytes)
			// These rules tally each account under its largest stack, which stands for all that rose in it.
			byAccount := finding.Cause == pythonRetained.Name || finding.Cause == nativeRetained.Name || finding.Cause == gcCycles.Name
			for _, place := range places {
				for _, stack := range ranked(t.stacks[place]) {
					var weights stackWeights
					if byAccount {
						weights = risen[siteStack{place, stack}]
					}
					s.spread(share, place, weights, stack, placed*t.stacks[place][stack]/sum)
				}
			}
			left -= placed
		}
		if left > 0 {
			s.add(share, ledger.Place{}, 0, left, label("(no line is known)"))
		}
	}
	return s.shares
}

type siteStack struct {
	site  ledger.Place
	stack record.StackID
}

// risenStacks gives, by an account's site and largest stack, what each of its stacks rose by up to the job's peak.
func (a *analysis) risenStacks() map[siteStack]stackWeights {
	risen := map[siteStack]stackWeights{}
	if len(a.Times) == 0 {
		return risen
	}
	before, after := a.StacksAt(a.first), a.StacksAt(a.peakSample())
	for _, account := range a.Select(ledger.Live) {
		key := siteStack{account.Site, account.Stack}
		if risen[key] == nil {
			risen[key] = stackWeights{}
		}
		for stack, bytes := range after[account] {
			risen[key][stack] += max(bytes-before[account][stack], 0)
		}
	}
	return risen
}

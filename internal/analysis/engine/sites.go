package engine

import (
	"slices"

	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

const maxSites = 8

// SiteTally adds up bytes by line, and within each line by stack.
type SiteTally struct {
	Bytes  map[ledger.Place]float64
	Stacks map[ledger.Place]map[record.StackID]float64
	// IsByAccount is set if each stack is an account's largest, and stands for all that rose in that account.
	IsByAccount bool
}

// NewSiteTally returns an empty one.
func NewSiteTally() *SiteTally {
	return &SiteTally{Bytes: map[ledger.Place]float64{}, Stacks: map[ledger.Place]map[record.StackID]float64{}}
}

// Add ignores bytes without a place.
func (t *SiteTally) Add(place ledger.Place, stack record.StackID, bytes float64) {
	if place.File == "" || bytes <= 0 {
		return
	}
	if t.Stacks[place] == nil {
		t.Stacks[place] = map[record.StackID]float64{}
	}
	t.Bytes[place] += bytes
	t.Stacks[place][stack] += bytes
}

// DropImports leaves out what libraries allocated while they were imported.
func (t *SiteTally) DropImports(frames record.Frames) {
	for place, stacks := range t.Stacks {
		for stack, bytes := range stacks {
			if _, isImported := ledger.OriginOf(frames, stack); isImported {
				t.Bytes[place] -= bytes
				delete(stacks, stack)
			}
		}
		if len(stacks) == 0 {
			delete(t.Bytes, place)
			delete(t.Stacks, place)
		}
	}
}

// Sum is all that has been added.
func (t *SiteTally) Sum() (sum float64) {
	for _, place := range ledger.Ranked(t.Bytes) {
		sum += t.Bytes[place]
	}
	return sum
}

// LargestStack is the one that has most of a line's bytes.
func (t *SiteTally) LargestStack(place ledger.Place) record.StackID {
	return ledger.Ranked(t.Stacks[place])[0]
}

// AddBlame counts each process's last matching blame on a topic, and returns those blames.
func (t *SiteTally) AddBlame(l *ledger.Ledger, topic record.Topic, matches func(record.Blame) bool) []record.Blame {
	var blames []record.Blame
	seen := map[int]bool{}
	for _, blame := range slices.Backward(l.Blames) {
		if blame.Topic != topic || seen[blame.Process] || l.Members[blame.Process] == nil || !matches(blame) {
			continue
		}
		seen[blame.Process], blames = true, append(blames, blame)
		for _, site := range blame.Sites {
			origin, _ := ledger.OriginOf(l.Frames, site.Stack, l.Members[blame.Process].Group.StarterOf(l.Frames.Stack(site.Stack)))
			t.Add(origin.Site, site.Stack, float64(site.Bytes))
		}
	}
	return blames
}

// Sites is where a finding's bytes came from.
type Sites struct {
	// Listed are the lines that matter, largest first.
	Listed []report.Site
	// Tally has every stack, and Bytes is what it shares out.
	Tally *SiteTally
	Bytes float64
}

// Sites shares some bytes out as a tally does.
func (p *Pass) Sites(t *SiteTally, bytes float64) Sites {
	sites, places, sum := Sites{Tally: t, Bytes: bytes}, ledger.Ranked(t.Bytes), t.Sum()
	for _, place := range places[:min(len(places), maxSites)] {
		if share := t.Bytes[place] / sum; share >= holders.SmallestShare || len(sites.Listed) == 0 {
			sites.Listed = append(sites.Listed, p.site(place, t.LargestStack(place), share*bytes))
		}
	}
	return sites
}

// SiteOf gives all of some bytes to the line behind one stack.
func (p *Pass) SiteOf(stack record.StackID, bytes float64) Sites {
	t := NewSiteTally()
	origin, _ := ledger.OriginOf(p.Frames, stack)
	t.Add(origin.Site, stack, 1)
	return p.Sites(t, bytes)
}

func (p *Pass) site(place ledger.Place, stack record.StackID, bytes float64) report.Site {
	site := report.Site{Place: place, Bytes: int64(bytes), Stack: []ledger.Place{}}
	var isInCell bool
	for _, frame := range p.Frames.Stack(stack) {
		switch _, _, installed := frame.Installed(); {
		case frame.Library != "":
			allocator := p.Allocator(stack)
			site.Library, site.Symbol = ledger.BaseName(allocator.Library), allocator.Function
			site.NativeStack = ledger.NativeNames(p.NativeStack(stack))
		case frame.IsUser():
			site.Via = nil
		case installed && ledger.PlaceOf(frame) != place:
			site.Via = new(ledger.PlaceOf(frame))
		}
		if frame.IsCell() && !isInCell {
			site.Stack, isInCell = site.Stack[:0], true // what ran the cell is always the same
		}
		if frame.IsPython() {
			site.Stack = append(site.Stack, ledger.PlaceOf(frame))
		}
	}
	return site
}

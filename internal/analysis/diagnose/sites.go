package diagnose

import (
	"path"
	"regexp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

const (
	mostSites = 8
	// A site under this share of a finding is within the sampling error.
	smallestSiteShare = 0.02
)

// tally adds up bytes by site, and remembers the largest stack of each.
type tally struct {
	bytes  map[ledger.Place]float64
	stacks map[ledger.Place]map[record.StackID]float64
}

func newTally() *tally {
	return &tally{bytes: map[ledger.Place]float64{}, stacks: map[ledger.Place]map[record.StackID]float64{}}
}

func (t *tally) add(place ledger.Place, stack record.StackID, bytes float64) {
	if place.File == "" || bytes <= 0 {
		return
	}
	if t.stacks[place] == nil {
		t.stacks[place] = map[record.StackID]float64{}
	}
	t.bytes[place] += bytes
	t.stacks[place][stack] += bytes
}

// addBlame counts the last blame on a topic of each process up to a time, and returns those blames.
func (a *analysis) addBlame(t *tally, topic record.Topic, matches func(record.Blame) bool) []record.Blame {
	var blames []record.Blame
	seen := map[int]bool{}
	for _, blame := range slices.Backward(a.Blames) {
		if blame.Topic != topic || seen[blame.Process] || a.Members[blame.Process] == nil || !matches(blame) {
			continue
		}
		seen[blame.Process], blames = true, append(blames, blame)
		for _, site := range blame.Sites {
			origin, _ := ledger.OriginOf(a.Frames, site.Stack, a.Members[blame.Process].Team.StarterOf(a.Frames.Stack(site.Stack)))
			t.add(origin.Site, site.Stack, float64(site.Bytes))
		}
	}
	return blames
}

// sites shares a finding's bytes out as the tally does.
func (a *analysis) sites(t *tally, total float64) []Site {
	var sum float64
	places := ranked(t.bytes)
	for _, place := range places {
		sum += t.bytes[place]
	}
	var sites []Site
	for _, place := range places[:min(len(places), mostSites)] {
		if share := t.bytes[place] / sum; share >= smallestSiteShare || len(sites) == 0 {
			sites = append(sites, a.site(place, ranked(t.stacks[place])[0], share*total))
		}
	}
	for i := range sites {
		sites[i].tally, sites[i].tallied = t, total
	}
	return sites
}

func (a *analysis) site(place ledger.Place, stack record.StackID, bytes float64) Site {
	site := Site{Place: place, Bytes: int64(bytes), Stack: []ledger.Place{}}
	var isInCell bool
	for _, frame := range a.Frames.Stack(stack) {
		switch _, _, installed := frame.Installed(); {
		case frame.Library != "":
			site.Library, site.Symbol = baseName(a.LibraryOf(frame.ID)), frame.Function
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

// pythonABI is the part of an extension's name that differs with every interpreter, and says nothing.
var pythonABI = regexp.MustCompile(`\.cpython-[^.]*`)

func baseName(file string) string {
	if file == "" {
		return ""
	}
	return pythonABI.ReplaceAllString(path.Base(file), "")
}

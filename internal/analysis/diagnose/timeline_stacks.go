package diagnose

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

func label(text string) report.Frame {
	return report.Frame{Place: ledger.Place{Function: text}, Kind: report.LabelFrame}
}

type stackWeights = map[record.StackID]float64

// splitter shares bytes out in whole numbers whose sum is not changed by the rounding.
type splitter struct {
	*diagnosis
	shares  []report.Share
	exact   float64
	rounded int64
}

// add takes site to be where a stack without any frame of the user's was started from.
func (s *splitter) add(share report.Share, site ledger.Place, stack record.StackID, bytes float64, leaf ...report.Frame) {
	s.exact += bytes
	share.Bytes = int64(math.Round(s.exact)) - s.rounded
	if share.Bytes <= 0 {
		return
	}
	s.rounded += share.Bytes
	for _, frame := range s.Frames.Stack(stack) {
		share.Phase = cmp.Or(share.Phase, frame.Phase)
		switch place := ledger.PlaceOf(frame); {
		case frame.IsImport() || place.File == "":
		case frame.IsUser():
			share.Stack = append(share.Stack, report.Frame{Place: place, Kind: report.UserFrame})
		case frame.IsPython():
			share.Stack = append(share.Stack, report.Frame{Place: place, Kind: report.LibraryFrame})
		default:
			share.Stack = append(share.Stack, report.Frame{Place: place, Kind: report.NativeFrame})
		}
	}
	isSite := func(frame report.Frame) bool { return frame.Place == site }
	if (record.Frame{File: site.File}).IsUser() && site.Line > 0 && !slices.ContainsFunc(share.Stack, isSite) {
		share.Stack = slices.Insert(share.Stack, 0, report.Frame{Place: site, Kind: report.UserFrame})
	}
	share.Stack = append(share.Stack, leaf...)
	if len(share.Stack) == 0 {
		share.Stack = []report.Frame{label("(no stack is known)")}
	}
	s.shares = append(s.shares, share)
}

// spread shares bytes among stacks by their weights, or gives them to one stack if there are none.
func (s *splitter) spread(share report.Share, site ledger.Place, weights stackWeights, otherwise record.StackID, bytes float64) {
	stacks, sum := rankedWithSum(weights)
	if len(stacks) == 0 {
		s.add(share, site, otherwise, bytes)
	}
	for _, stack := range stacks {
		s.add(share, site, stack, bytes*weights[stack]/sum)
	}
}

func rankedWithSum[K comparable](weights map[K]float64) (keys []K, sum float64) {
	keys = ledger.Ranked(weights)
	for _, key := range keys {
		sum += weights[key]
	}
	return keys, sum
}

func (d *diagnosis) peakByStack() []report.Share {
	if len(d.Times) == 0 {
		return nil
	}
	at := d.Peak.At
	s, stacks := &splitter{diagnosis: d}, d.StacksAt(at)
	for _, layer := range layers {
		for _, account := range d.Peak.Accounts {
			share, bytes := report.Share{Key: string(layer.kind)}, account.Bytes[at]
			switch {
			case account.Kind != layer.kind:
			case account.Path != "":
				s.add(share, account.Site, account.Stack, bytes, label(account.Holder()))
			case account.Stack == 0:
				s.add(share, account.Site, 0, bytes, label(d.partOf(account).Name))
			default:
				s.spread(share, account.Site, stacks[account], account.Stack, bytes)
			}
		}
	}
	return s.shares
}

func (d *diagnosis) growthByStack() []report.Share {
	s, risen := &splitter{diagnosis: d}, d.risenStacks()
	for _, finding := range d.findings {
		share, left := report.Share{Key: finding.Cause.ID, OnGPU: finding.OnDevices != nil}, math.Trunc(finding.Bytes)
		if len(finding.Sites.Listed) > 0 {
			t, placed := finding.Sites.Tally, min(finding.Sites.Bytes, left)
			places, sum := rankedWithSum(t.Bytes)
			for _, place := range places {
				for _, stack := range ledger.Ranked(t.Stacks[place]) {
					var weights stackWeights
					if t.IsByAccount {
						weights = risen[siteStack{place, stack}]
					}
					s.spread(share, place, weights, stack, placed*t.Stacks[place][stack]/sum)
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
func (d *diagnosis) risenStacks() map[siteStack]stackWeights {
	risen := map[siteStack]stackWeights{}
	if len(d.Times) == 0 {
		return risen
	}
	before, after := d.StacksAt(d.First), d.StacksAt(d.Peak.At)
	for _, account := range d.Select(ledger.Live) {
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

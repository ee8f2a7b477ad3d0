// Package engine runs rules over a window of a ledger. Rules read and return. The engine alone hands out bytes, each at
// most once, and sums the growth.
package engine

import (
	"fmt"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// Rule finds one cause, or only makes notes. It reads its pass and changes nothing.
type Rule struct {
	// Cause is that of its findings. Two rules may share one.
	Cause *report.Cause
	Stage Stage
	// After are the rules of its stage that get the first claim on the bytes.
	After []*Rule
	Run   func(*Pass) Result
}

// Stage says when a rule runs, and so which claims and findings it sees.
type Stage int

// The stages, in the order in which a window goes through those that apply to it.
const (
	Growth   Stage = iota // on the host, in every window
	Cells                 // in place of Growth, for a whole notebook
	Peaks                 // in the window that the report is about, if that is long enough to judge
	Capacity              // there too, however short
	Devices               // last, so that device memory is in none of the host's sums
)

// Result is all that a rule has found.
type Result struct {
	Findings []Finding
	// Claims are bytes that it has accounted for, although they are no finding.
	Claims Claims
	// Growth is all that it saw on the host, in a finding or not. Phases splits that of its findings by whymem.phase().
	Growth float64
	Phases map[string]float64
	// Released is live memory that was being freed bit by bit, and so pays for as much growth in a later rule. One that
	// has used some of it gives that as a negative number.
	Released     float64
	DeviceGrowth map[*ledger.GPU]float64
	// LeadNote goes before all other notes.
	LeadNote    string
	Notes       []string
	Suggestions []report.Remedy
}

// Note adds a remark that is no finding.
func (r *Result) Note(format string, arguments ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, arguments...))
}

// Add adds a finding.
func (r *Result) Add(finding Finding) { r.Findings = append(r.Findings, finding) }

// AddToPhase counts some of a finding's growth for a phase, which may be "".
func (r *Result) AddToPhase(phase string, bytes float64) {
	if r.Phases == nil {
		r.Phases = map[string]float64{}
	}
	r.Phases[phase] += bytes
}

// Finding is one problem. The engine completes it, and takes what it claims away from later rules.
type Finding struct {
	// Cause is needed only where it is not the rule's.
	Cause *report.Cause
	// Bytes and Rate are of the host. A finding of device memory has OnDevices instead.
	Bytes, Rate float64
	OnDevices   map[*ledger.GPU]DeviceShare
	Claims      Claims
	Sites       Sites
	Holders     []string
	Holdings    []report.Holding
	Owner       *ledger.Owner
	PinnedBy    []report.Pin
	KeptBy      *report.Site

	// These are the rule's own words: its claim, what supports that, and what to do, best first.
	Summary                string
	Evidence               []string
	Remedies               []report.Remedy
	IsGuess, IsSizeUnknown bool
	// IsBounded is set if the growth will stop by itself.
	IsBounded bool
	// PinsHeap is set if its memory is known to leave slack around it, whichever line freed that.
	PinsHeap bool
	// IsFollower is set if it ranks below the others whatever its size: it would go with one of them, or only they grow.
	IsFollower bool
	// IsPinnedByFinding is set if it also grows for as long as that one does.
	IsPinnedByFinding bool
}

// DeviceShare is a finding's part on one GPU.
type DeviceShare struct{ Bytes, Rate float64 }

// Claims is the memory that a rule accounts for.
type Claims struct {
	// Accounts has a share of each account, from 0 to 1. No more is given than earlier rules have left.
	Accounts map[*ledger.Account]float64
	// Holdings, if set, matches the holdings of a census that those shares stand for.
	Holdings func(ledger.Holding) bool
	// Contexts do no work, and Caches are torch's that grow.
	Contexts, Caches []*ledger.GPUUsage
}

// Whole claims all that is left of some accounts.
func Whole(accounts []*ledger.Account) Claims {
	shares := make(map[*ledger.Account]float64, len(accounts))
	for _, account := range accounts {
		shares[account] = 1
	}
	return Claims{Accounts: shares}
}

// Fact is work that several rules share. It is done once for each pass, when the first of them asks.
type Fact[T any] struct{ find func(*Pass) T }

// NewFact takes a function that reads the pass, as a rule does.
func NewFact[T any](find func(*Pass) T) *Fact[T] { return &Fact[T]{find} }

// Of returns the fact for a pass.
func (f *Fact[T]) Of(p *Pass) T {
	if _, isKnown := p.facts[f]; !isKnown {
		p.facts[f] = f.find(p)
	}
	return p.facts[f].(T)
}

package remedy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/units"
)

const (
	// DefaultMapped holds the hot part of most indexes, and is small beside any allocation that a cluster grants.
	DefaultMapped = 256 * units.MiB
	// minMapped is a few of the 2 MiB pieces that one page fault can map; below it a job would only fault.
	minMapped = 8 * units.MiB

	// probeVariable tells the probe what to do. probe/src/core/settings.c reads it.
	probeVariable = "WHYMEM_REMEDIES"
)

// Set is a choice of remedies that go together. The zero Set changes nothing.
type Set struct {
	remedies []Remedy
	mapped   int64
	sizeText string // as it was typed
	relief   bool
}

// Parse reads the words of --remedy: ids, and shed-mapped=SIZE.
func Parse(words []string) (Set, error) {
	var set Set
	chosen := map[string]bool{}
	for _, word := range words {
		id, size, hasSize := strings.Cut(strings.TrimSpace(word), "=")
		if _, known := Lookup(id); !known {
			return Set{}, unknownRemedy(id)
		}
		if hasSize {
			if err := set.takeSize(id, size); err != nil {
				return Set{}, err
			}
		}
		chosen[id] = true
	}
	for _, r := range All {
		if !chosen[r.ID] {
			continue
		}
		if at := slices.IndexFunc(set.remedies, r.Conflicts); at >= 0 {
			return Set{}, conflict(set.remedies[at], r)
		}
		set.remedies = append(set.remedies, r)
	}
	if chosen[ShedMapped] && set.mapped == 0 {
		set.mapped = DefaultMapped
	}
	return set, nil
}

func (s *Set) takeSize(id, text string) error {
	if id != ShedMapped {
		return fmt.Errorf("the remedy %s takes no value", id)
	}
	size, err := units.ParseSize(text)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", id, err)
	case size < minMapped:
		return fmt.Errorf("%s needs a size of at least %dM", id, minMapped/units.MiB)
	case s.mapped != 0 && s.mapped != size:
		return fmt.Errorf("%s is given two sizes", id)
	}
	s.mapped, s.sizeText = size, strings.Join(strings.Fields(text), "")
	return nil
}

func conflict(a, b Remedy) error {
	if a.allocator == nil {
		a, b = b, a
	}
	if b.allocator != nil {
		return fmt.Errorf("%s and %s each replace malloc; choose one", a.ID, b.ID)
	}
	return fmt.Errorf("%s acts on glibc's malloc, which %s replaces; choose one", b.ID, a.ID)
}

func unknownRemedy(id string) error {
	var ids, near []string
	typed := strings.ReplaceAll(strings.ToLower(id), "_", "-")
	for _, r := range All {
		ids = append(ids, r.ID)
		if typed != "" && (strings.Contains(r.ID, typed) || strings.Contains(typed, r.ID)) {
			near = append(near, r.ID)
		}
	}
	hint := ""
	if len(near) == 1 {
		hint = " (did you mean " + near[0] + "?)"
	}
	return fmt.Errorf("there is no remedy %q%s; the remedies are %s", id, hint, strings.Join(ids, ", "))
}

// IDs returns words that Parse would turn into the same remedies, so a size that was given is among them.
func (s Set) IDs() []string {
	var ids []string
	for _, r := range s.remedies {
		if r.ID == ShedMapped && s.sizeText != "" {
			r.ID += "=" + s.sizeText
		}
		ids = append(ids, r.ID)
	}
	return ids
}

// Remedies returns the table's entries for the set.
func (s Set) Remedies() []Remedy { return slices.Clone(s.remedies) }

// NeedsProbe reports whether a chosen remedy would do nothing without the probe. Relief is not counted: a limit can
// be kept without it.
func (s Set) NeedsProbe() bool {
	return slices.ContainsFunc(s.remedies, func(r Remedy) bool { return r.InProbe })
}

// WithRelief returns the set, with every process of the job also standing by to collect, trim and shed when asked.
func (s Set) WithRelief() Set {
	s.relief = true
	return s
}

// HasRelief reports whether the set came from WithRelief.
func (s Set) HasRelief() bool { return s.relief }

// MappedBound is the size of shed-mapped, or 0 without that remedy.
func (s Set) MappedBound() int64 { return s.mapped }

// Environment returns environ with the remedies applied. Call it before probe.Environment, which must come first in
// LD_PRELOAD. It fails if a remedy is not available.
func (s Set) Environment(environ []string) ([]string, error) {
	var inProbe []string
	for _, r := range s.remedies {
		for _, variable := range r.Variables {
			name, value, _ := strings.Cut(variable, "=")
			environ = with(environ, name, value)
		}
		switch {
		case r.allocator != nil:
			path, err := r.allocator.find(r.ID, environ)
			if err != nil {
				return nil, err
			}
			environ = with(environ, "LD_PRELOAD", strings.TrimSuffix(path+":"+valueOf(environ, "LD_PRELOAD"), ":"))
		case r.amend != nil:
			environ = r.amend(environ)
		case r.ID == ShedMapped:
			inProbe = append(inProbe, r.ID+"="+strconv.FormatInt(s.mapped, 10))
		case r.InProbe:
			inProbe = append(inProbe, r.ID)
		}
	}
	if s.relief {
		inProbe = append(inProbe, "relief")
	}
	if len(inProbe) > 0 {
		environ = with(environ, probeVariable, strings.Join(inProbe, ","))
	}
	return environ, nil
}

func valueOf(environ []string, name string) string {
	for _, entry := range environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func with(environ []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(others, name+"="+value)
}

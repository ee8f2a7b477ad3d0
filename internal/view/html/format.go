package html

import (
	"cmp"
	"fmt"
	"html/template"
	"path"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// A job's text can be of any length, and a page has to stay small enough to attach.
const (
	longestText = 2000
	longestName = 160
	// A list shows so many parts, and folds the next away.
	shownParts, maxParts = 10, 60
	shownSites           = 3
)

var functions = template.FuncMap{
	"text":       func(s string) string { return clean(s, longestText) },
	"name":       name,
	"command":    scrub.ShellLine,
	"bytes":      units.Bytes,
	"signed":     units.Signed,
	"known":      wording.Size,
	"rate":       units.Rate,
	"duration":   units.Duration,
	"count":      func(n int) string { return units.Count(int64(n)) },
	"plural":     units.Plural,
	"percent":    percent,
	"amount":     wording.Amount,
	"perStep":    func(bytes float64) string { return units.Signed(int64(bytes)) },
	"causes":     rules.CausesNamed,
	"stack":      innermostFirst,
	"parts":      partsOf,
	"flag":       wording.RemedyFlag,
	"program":    shortCommand,
	"sites":      foldSites,
	"ranks":      rankNames,
	"mib":        wording.MiB,
	"earlier":    wording.EarlierParts,
	"variables":  wording.Variables,
	"siteParts":  wording.Sites,
	"placeParts": placeParts,
	"nodeUse":    wording.NodeUse,
	"number":     func(index int) int { return index + 1 },
}

// clean makes a job's text visible and bounded. The templates escape it for HTML.
func clean(text string, longest int) string {
	runes := []rune(scrub.Text(text))
	if len(runes) > longest {
		runes = append(runes[:longest-1], '…')
	}
	return string(runes)
}

func name(text string) string { return clean(text, longestName) }

// placeParts splits a place before its line number, inside which a narrow window must not break it.
func placeParts(place ledger.Place) [2]string {
	text := place.String()
	if at := strings.LastIndex(text, ":"); place.Line > 0 && at >= 0 {
		return [2]string{name(text[:at]), text[at:]}
	}
	return [2]string{name(text)}
}

// sentence gives a capital to a headline, unless it begins with a name such as cuda:0.
func sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if word == "" || word == "whymem" || strings.Trim(strings.TrimSuffix(word, ":"), "abcdefghijklmnopqrstuvwxyz") != "" {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// shortCommand leaves out the program's folder, which would fill the header.
func shortCommand(command []string) string {
	if len(command) == 0 {
		return ""
	}
	return scrub.ShellLine(append([]string{path.Base(command[0])}, command[1:]...))
}

func percent(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", min(100*float64(max(part, 0))/float64(max(whole, 1)), 100))
}

func innermostFirst(site report.Site) []ledger.Place {
	stack := slices.Clone(site.Stack)
	slices.Reverse(stack)
	return first(stack, maxParts)
}

func first[T any](list []T, count int) []T { return list[:min(len(list), count)] }

// folded is a long list, whose tail the reader has to open.
type folded[T any] struct{ Shown, Folded []T }

func fold[T any](list []T, shown int) folded[T] {
	return folded[T]{first(list, shown), list[min(len(list), shown):]}
}

func foldSites(sites []report.Site) folded[report.Site] {
	return fold(first(sites, maxParts), shownSites)
}

type bar struct {
	report.Part
	Largest int64
}

func partsOf(all []report.Part) folded[bar] {
	var bars []bar
	for i, part := range all {
		if i < maxParts {
			bars = append(bars, bar{part, slices.MaxFunc(all, func(a, b report.Part) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes})
			continue
		}
		rest := &bars[maxParts-1]
		rest.Name, rest.Bytes = fmt.Sprint(len(all)-maxParts+1, " more"), rest.Bytes+part.Bytes
	}
	return fold(bars, shownParts)
}

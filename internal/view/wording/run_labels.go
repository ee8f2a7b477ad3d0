package wording

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"whymem/internal/analysis/compare"
	"whymem/internal/scrub"
)

// longestLabelPart leaves room in a legend for a command and a remedy, or either and a file's name.
const longestLabelPart = 44

// RunLabels tells runs apart, by the remedies and the words of the commands that differ, or else by their files' names.
// No two are the same, and each is safe for a terminal.
func RunLabels(inputs []compare.Input) []string {
	labels := make([]string, len(inputs))
	extend := func(parts []string) {
		for i, part := range parts {
			labels[i] = strings.TrimPrefix(labels[i]+", "+scrub.Clip(part, longestLabelPart), ", ")
		}
	}
	var commands, paths [][]string
	var remedies []string
	for _, input := range inputs {
		commands = append(commands, input.Report.Job.Command)
		paths = append(paths, strings.Split(filepath.Clean(input.Recording), "/"))
		if ids := input.Report.Job.Remedies; len(ids) > 0 {
			remedies = append(remedies, "remedy "+strings.Join(ids, ","))
		} else {
			remedies = append(remedies, "no remedy")
		}
	}
	for _, parts := range [][]string{differingWords(commands), remedies} {
		if countDistinct(parts) > 1 {
			extend(parts)
		}
	}
	if len(inputs) == 1 || countDistinct(labels) < len(labels) {
		extend(differingEnds(paths))
	}
	if countDistinct(labels) < len(labels) {
		for i := range labels {
			labels[i] += fmt.Sprintf(" (%d)", i+1)
		}
	}
	return labels
}

func countDistinct(list []string) int { return len(slices.Compact(slices.Sorted(slices.Values(list)))) }

// sharedLength counts the words that all lists have in common at one end, as word picks them.
func sharedLength(lists [][]string, maxLength int, word func(list []string, n int) string) int {
	for n := range maxLength {
		if slices.ContainsFunc(lists, func(list []string) bool { return word(list, n) != word(lists[0], n) }) {
			return n
		}
	}
	return maxLength
}

// differingWords drops what all commands begin and end with. It keeps the flag before a value that differs, and
// leaves no command empty.
func differingWords(commands [][]string) (parts []string) {
	if len(commands) == 0 {
		return nil
	}
	shortest := len(slices.MinFunc(commands, func(a, b []string) int { return cmp.Compare(len(a), len(b)) }))
	start := sharedLength(commands, shortest, func(words []string, n int) string { return words[n] })
	end := sharedLength(commands, shortest-start, func(words []string, n int) string { return words[len(words)-1-n] })
	if start > 0 && (start+end == shortest || strings.HasPrefix(commands[0][start-1], "-")) {
		start--
	} else if end > 0 && start+end == shortest {
		end--
	}
	for _, words := range commands {
		parts = append(parts, scrub.ShellLine(words[start:len(words)-end]))
	}
	return parts
}

// differingEnds gives the files' names, with as few of their folders as tell them apart.
func differingEnds(paths [][]string) []string {
	ends := func(length int) (names []string) {
		for _, parts := range paths {
			names = append(names, strings.Join(parts[max(len(parts)-length, 0):], "/"))
		}
		return names
	}
	const deepest = 64
	length := 1
	for countDistinct(ends(length)) < countDistinct(ends(deepest)) {
		length++
	}
	return ends(length)
}

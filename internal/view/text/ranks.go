package text

import (
	"fmt"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// RankLines says which ranks behave alike, and what those of each node take together, in at most so many lines each.
func RankLines(r *report.Report, groups, nodes int) (lines []string) {
	for _, group := range first(r.RankGroups, groups) {
		lines = append(lines, group.Label+": "+group.Summary)
	}
	if hidden := len(r.RankGroups) - groups; hidden > 0 {
		lines[len(lines)-1] += fmt.Sprintf("; and %s", units.Plural(hidden, "more group", "more groups"))
	}
	for _, node := range first(r.Nodes, nodes) {
		lines = append(lines, fmt.Sprintf("%s: its %s took %s of %s together",
			node.Host, units.Plural(len(node.Ranks), "rank", "ranks"), units.Bytes(node.UsedBytes), node.Limit.Phrase()))
	}
	return lines
}

func (p *page) ranks(r *report.Report, groups, nodes int) {
	for _, line := range RankLines(r, groups, nodes) {
		p.line("%s", line)
	}
	if len(r.RankGroups) > 0 {
		p.blank()
	}
}

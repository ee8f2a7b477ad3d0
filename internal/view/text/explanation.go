package text

import (
	"strings"

	"whymem/internal/analysis/report"
)

const proseWidth = 78

// Causes lists the causes, a line each.
func Causes(causes []report.Cause, style Style) string {
	var rows [][]string
	for _, cause := range causes {
		rows = append(rows, []string{cause.ID, cause.Brief})
	}
	p := page{Style: style}
	p.table("", rows)
	p.blank()
	p.styled(dim, "next: whymem explain CAUSE")
	return p.String()
}

// Explanation says what a cause means.
func Explanation(cause report.Cause, style Style) string {
	p := page{Style: style}
	p.styled(bold, "%s: %s", cause.ID, cause.Brief)
	p.blank()
	var line string
	for _, word := range strings.Fields(cause.Means) {
		if len(line)+len(word) > proseWidth {
			p.line("%s", line)
			line = ""
		}
		line += word + " "
	}
	p.line("%s", line)
	for _, example := range [][2]string{{"Bad:", cause.Bad}, {"Fixed:", cause.Fixed}} {
		p.blank()
		p.styled(bold, "%s", example[0])
		for code := range strings.SplitSeq(example[1], "\n") {
			p.line("    %s", code)
		}
	}
	return p.String()
}

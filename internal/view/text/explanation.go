package text

import (
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/capture/remedy"
)

const proseWidth = 78

// Causes lists the causes, a line each.
func Causes(causes []report.Cause, style Style) string {
	return listing(causes, func(c report.Cause) []string { return []string{c.ID, c.Brief} }, "whymem explain CAUSE", style)
}

// Remedies lists the remedies, a line each.
func Remedies(remedies []remedy.Remedy, style Style) string {
	const next = "whymem explain REMEDY    whymem fix -- COMMAND"
	return listing(remedies, func(r remedy.Remedy) []string { return []string{r.ID, r.Does} }, next, style)
}

func listing[T any](items []T, cells func(T) []string, next string, style Style) string {
	var rows [][]string
	for _, item := range items {
		rows = append(rows, cells(item))
	}
	p := page{Style: style}
	p.table("", rows)
	p.blank()
	p.styled(dim, "next: %s", next)
	return p.String()
}

// Explanation says what a cause means.
func Explanation(cause report.Cause, style Style) string {
	p := page{Style: style}
	p.styled(bold, "%s: %s", cause.ID, cause.Brief)
	p.blank()
	p.lines("", wrapped(cause.Means, proseWidth))
	for _, example := range [][2]string{{"Bad:", cause.Bad}, {"Fixed:", cause.Fixed}} {
		p.blank()
		p.styled(bold, "%s", example[0])
		p.lines("    ", strings.Split(example[1], "\n"))
	}
	return p.String()
}

// Remedy says what a remedy does and costs, and how to do the same without whymem.
func Remedy(r remedy.Remedy, style Style) string {
	p := page{Style: style}
	p.styled(bold, "%s: %s", r.ID, r.Does)
	p.item("cost", r.Cost)
	p.item("risk", r.Risk)
	p.blank()
	p.styled(bold, "Without whymem:")
	p.lines("    ", r.Without)
	p.blank()
	p.styled(dim, "next: whymem run --remedy %s -- COMMAND", r.ID)
	return p.String()
}

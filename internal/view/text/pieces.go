package text

import (
	"strings"

	"whymem/internal/analysis/report"
)

// These are pieces of a report for other views to quote, so that all say it in the same words.

func piece(write func(*page)) string {
	var p page
	write(&p)
	return strings.Trim(p.String(), "\n")
}

// Charts is what a verdict has under its headline.
func Charts(r *report.Report) string {
	_, charts, _ := strings.Cut(piece(func(p *page) { p.overview(r) }), "\n\n")
	return charts
}

// Heading is a finding in one line: "1. gc-cycles, +159 MiB: dead objects wait for the garbage collector".
func Heading(number int, finding report.Finding) string {
	return piece(func(p *page) { p.heading(number, finding) })
}

// Advice has a line for each piece of advice.
func Advice(finding report.Finding) []string { return remedyLines(finding.Remedies) }

// Marks is the growth by steps and phases in one line, or "".
func Marks(r *report.Report) string { return piece(func(p *page) { p.marks(r) }) }

// Device is a GPU's chart and everyone on it.
func Device(gpu report.GPU) string { return piece(func(p *page) { p.fullGPU(gpu) }) }

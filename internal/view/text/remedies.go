package text

import "whymem/internal/capture/remedy"

// Remedies lists the remedies, a line each.
func Remedies(remedies []remedy.Remedy, style Style) string {
	var rows [][]string
	for _, r := range remedies {
		rows = append(rows, []string{r.ID, r.Does})
	}
	p := page{Style: style}
	p.table("", rows)
	p.blank()
	p.styled(dim, "next: whymem explain REMEDY    whymem fix -- COMMAND")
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
	for _, line := range r.Without {
		p.line("    %s", line)
	}
	p.blank()
	p.styled(dim, "next: whymem run --remedy %s -- COMMAND", r.ID)
	return p.String()
}

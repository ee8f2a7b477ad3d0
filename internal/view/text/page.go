// Package text renders reports for a terminal. Everything that came from the job passes through scrub.Text, so it
// stays text.
package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"whymem/internal/scrub"
)

// Style says what the terminal can show. Colour never carries meaning alone.
type Style struct{ Color bool }

const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
)

// screen measures text in a terminal's columns. It ignores the locale: under an East Asian one the library would
// count our block characters as two columns, and most terminals give them one.
var screen = &runewidth.Condition{StrictEmojiNeutral: true}

// page collects lines.
type page struct {
	strings.Builder
	Style
}

func (p *page) styled(attributes, format string, arguments ...any) {
	line := strings.TrimRight(scrub.Text(fmt.Sprintf(format, arguments...)), " ")
	if p.Color && attributes != plain {
		line = "\x1b[" + attributes + "m" + line + "\x1b[0m"
	}
	p.WriteString(line + "\n")
}

func (p *page) line(format string, arguments ...any) { p.styled(plain, format, arguments...) }

func (p *page) lines(prefix string, lines []string) {
	for _, line := range lines {
		p.line("%s%s", prefix, line)
	}
}

func (p *page) blank() { p.WriteString("\n") }

// labelled indents lines, with a label in the margin of the first.
func labelled(label string, texts ...string) (lines []string) {
	for _, text := range texts {
		lines = append(lines, fmt.Sprintf("   %-5s %s", label, text))
		label = ""
	}
	return lines
}

func (p *page) item(label string, texts ...string) { p.lines("", labelled(label, texts...)) }

// Table aligns rows of cells in columns.
func Table(rows [][]string) string {
	var p page
	p.table("", rows)
	return p.String()
}

func (p *page) table(indent string, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], screen.StringWidth(scrub.Text(cell)))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			line += screen.FillRight(scrub.Text(cell), widths[i]) + "  "
		}
		p.line("%s", line)
	}
}

// wrapped breaks a sentence between words.
func wrapped(sentence string, width int) (lines []string) {
	for word := range strings.FieldsSeq(sentence) {
		if last := len(lines) - 1; last >= 0 && screen.StringWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// withoutColumn drops the column that has a title in the first row.
func withoutColumn(rows [][]string, title string) {
	at := slices.Index(rows[0], title)
	for i := range rows {
		rows[i] = slices.Delete(rows[i], at, at+1)
	}
}

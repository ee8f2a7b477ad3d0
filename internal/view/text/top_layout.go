package text

import (
	"math"
	"path"
	"strings"

	"whymem/internal/scrub"
)

// all is more lines than any panel has.
const all = math.MaxInt32

const ellipsis = "…"

type row struct{ attributes, text string }

// panel is a part of top's screen.
type panel struct {
	// rows is the panel in full. fit, if set, draws it in fewer lines; otherwise the rest is cut off.
	rows []row
	fit  func(lines int) []row
	// isSpaced asks for a blank line above, on a screen that is not tiny.
	isSpaced bool
	lines    int
}

// claim is a panel's wish to have so many lines in all.
type claim struct {
	*panel
	lines int
}

// share grants claims in order. One that does not fit whole gets what is left, unless it is its panel's first.
func share(height int, claims []claim) {
	const leastForSpacing = 18
	left := height
	for _, c := range claims {
		c.isSpaced = c.isSpaced && height >= leastForSpacing
		more, above := min(c.lines, len(c.rows))-c.panel.lines, 0
		if c.panel.lines == 0 && c.isSpaced {
			above = 1
		}
		if more > 0 && (c.panel.lines > 0 || more+above <= left || left == height) {
			more = min(more, left)
			c.panel.lines, left = c.panel.lines+more, left-more-above
		}
	}
}

func (p *panel) shown() (rows []row) {
	if p.lines == 0 {
		return nil
	}
	if p.isSpaced {
		rows = []row{{}}
	}
	if p.fit != nil && p.lines < len(p.rows) {
		return append(rows, p.fit(p.lines)...)
	}
	rows = append(rows, p.rows[:p.lines]...)
	if p.lines < len(p.rows) {
		rows[len(rows)-1].text += ellipsis
	}
	return rows
}

// folded breaks a sentence between words.
func folded(attributes, sentence string, width int) (rows []row) {
	for word := range strings.FieldsSeq(scrub.Text(sentence)) {
		if last := len(rows) - 1; last >= 0 && screen.StringWidth(rows[last].text+" "+word) <= width {
			rows[last].text += " " + word
		} else {
			rows = append(rows, row{attributes, word})
		}
	}
	return rows
}

// shortCommand drops the folders of the program and its script, which would crowd out their names.
func shortCommand(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		if words[i] = word; i < 2 && path.IsAbs(word) && !strings.Contains(word, " ") {
			words[i] = path.Base(word)
		}
	}
	return scrub.Text(strings.Join(words, " "))
}

func plainRows(lines []string) (rows []row) {
	for _, line := range lines {
		rows = append(rows, row{plain, line})
	}
	return rows
}

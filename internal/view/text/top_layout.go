package text

import (
	"math"
	"path"
	"slices"
	"strings"

	"whymem/internal/scrub"
)

// all is more lines than any panel has.
const all = math.MaxInt32

const ellipsis = "…"

type row struct{ attributes, text string }

func rowsOf(attributes string, lines []string) (rows []row) {
	for _, line := range lines {
		rows = append(rows, row{attributes, line})
	}
	return rows
}

// panel is a part of top's screen.
type panel struct {
	// rows is the panel in full. fit, if set, draws it in fewer lines; otherwise the rest is cut off.
	rows []row
	fit  func(lines int) []row
	// isSpaced asks for a blank line above, on a screen that is not tiny.
	isSpaced bool
	lines    int
}

// request asks for a panel to have this many lines in all.
type request struct {
	*panel
	lines int
}

// allocateLines grants requests in order. One that does not fit gets the lines left, unless it is its panel's first.
func allocateLines(height int, requests []request) {
	const minHeightForSpacing = 18
	left := height
	for _, c := range requests {
		c.isSpaced = c.isSpaced && height >= minHeightForSpacing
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

// shortCommand drops the folders of the program and its script, which would crowd out their names.
func shortCommand(command []string) string {
	words := slices.Clone(command)
	for i, word := range command {
		if i < 2 && path.IsAbs(word) && !strings.Contains(word, " ") {
			words[i] = path.Base(word)
		}
	}
	return scrub.Text(strings.Join(words, " "))
}

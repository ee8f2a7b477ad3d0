package record

import (
	"fmt"
	"strings"
)

// Cell is one run of a notebook's cell. It is written when it begins, and again when it ends.
type Cell struct {
	// ID counts the runs from 1. Number is the one that the notebook shows, which can repeat.
	ID     int     `json:"id"`
	Number int     `json:"number"`
	From   float64 `json:"from"`
	// To is 0 while it runs.
	To float64 `json:"to,omitempty"`
	// Title is its first line of code.
	Title   string   `json:"title,omitempty"`
	Results []Result `json:"results,omitempty"`
}

// Result is a variable that a cell sets once, outside any loop, by the statement on these lines.
type Result struct {
	Name  string `json:"name"`
	First int    `json:"first"`
	Last  int    `json:"last"`
}

// Name is the file of the cell's frames, and the phase of what it allocates.
func (c Cell) Name() string { return fmt.Sprintf("In[%d]", c.Number) }

// IsCell reports whether this is a frame of a notebook's cell.
func (f Frame) IsCell() bool {
	return strings.HasPrefix(f.File, "In[") && strings.HasSuffix(f.File, "]")
}

func (r *Recording) addCell(cell Cell) {
	if last := len(r.Cells) - 1; last >= 0 && r.Cells[last].ID == cell.ID {
		r.Cells[last] = cell
	} else {
		r.Cells = append(r.Cells, cell)
	}
}

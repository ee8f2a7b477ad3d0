package fix

import (
	"fmt"
	"io"
	"time"

	"whymem/internal/scrub"
	"whymem/internal/units"
)

// progress is one line of stderr. On a terminal it counts the time.
type progress struct {
	out        io.Writer
	label      string
	isTerminal bool
}

func startProgress(out io.Writer, isTerminal bool, label string) progress {
	p := progress{out, "  " + scrub.Text(label) + " ", isTerminal}
	fmt.Fprint(p.out, p.label)
	return p
}

func (p progress) waiting(elapsed time.Duration) {
	if p.isTerminal {
		fmt.Fprint(p.out, "\r\x1b[K"+p.label+units.Duration(elapsed.Round(time.Second).Seconds()))
	}
}

// remark says something about a run that goes on.
func (p progress) remark(text string) {
	p.finish(scrub.Text(text))
	fmt.Fprint(p.out, p.label)
}

func (p progress) finish(outcome string) {
	if p.isTerminal {
		outcome = "\r\x1b[K" + p.label + outcome
	}
	fmt.Fprintln(p.out, outcome)
}

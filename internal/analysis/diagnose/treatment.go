package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

// actionOf returns the first action of a kind, or nil.
func actionOf(l *ledger.Ledger, deed record.Deed) *record.Action {
	if at := slices.IndexFunc(l.Actions, func(action record.Action) bool { return action.Did == deed }); at >= 0 {
		return &l.Actions[at]
	}
	return nil
}

// orBeforeRelief judges a job that relief has kept level by what it did until then: it is not healthy for having been
// saved. Only what relief removes counts, since a load that ends near the limit would pass for any other growth.
func (a *analysis) orBeforeRelief() *analysis {
	relief := actionOf(a.Ledger, record.Relieved)
	if relief == nil || len(a.report.Findings) > 0 || !a.canJudge() || relief.Time-a.Times[a.first] < shortestJudged {
		return a
	}
	before := analyse(a.Ledger, a.death, a.first, a.Index(relief.Time))
	isOther := func(f Finding) bool { return f.Cause != allocatorSlack.Name && f.Cause != gcCycles.Name }
	if len(before.report.Findings) == 0 || slices.ContainsFunc(before.report.Findings, isOther) {
		return a
	}
	return before
}

// wasSaved reports whether a job whose garbage or slack grew to its limit finished by relief alone.
func (a *analysis) wasSaved() bool {
	relief := actionOf(a.Ledger, record.Relieved)
	return relief != nil && a.report.Limit != nil && a.last == a.Index(relief.Time)
}

func stoppedAt(l *ledger.Ledger, stop *record.Action) death {
	died := death{ofMemory: true, limit: stop.Limit}
	if stop.Used < stop.Limit.Bytes {
		died.sentence = fmt.Sprintf("the job was stopped at %s, before it met %s", units.Bytes(stop.Used), stop.Limit.Phrase())
	} else {
		died.sentence = "the job was stopped at " + stop.Limit.Phrase()
	}
	if victims := victimsOf(l); len(victims) > 0 {
		died.sentence += ", though the kernel had killed " + victims[0].name
	}
	return died
}

// noteTreatment says what whymem did to the job, since the recording shows the job as treated.
func (a *analysis) noteTreatment() {
	var notes []string
	if stop := actionOf(a.Ledger, record.Signaled); a.report.Job.End == StoppedAtLimit {
		notes = append(notes, a.describeStop(stop))
	} else if first := actionOf(a.Ledger, record.Interrupted); first != nil && first.Limit != nil {
		notes = append(notes, fmt.Sprintf("after %s the job came near %s, and whymem interrupted it", units.Duration(first.Time), first.Limit.Phrase()))
	} else if relief := actionOf(a.Ledger, record.Relieved); relief != nil && relief.Limit != nil && a.Header.NoProbe == "" {
		notes = append(notes, fmt.Sprintf("after %s the job came near %s, and whymem had it collect and trim; without --limit it may take more",
			units.Duration(relief.Time), relief.Limit.Phrase()))
	}
	if len(a.Header.Remedies) > 0 {
		notes = append(notes, "the job ran with --remedy "+strings.Join(a.Header.Remedies, ","))
	}
	a.report.Notes = slices.Insert(a.report.Notes, 0, notes...)
}

func (a *analysis) describeStop(stop *record.Action) string {
	sent := "the job got " + unix.SignalName(syscall.Signal(stop.Signal))
	switch kill := actionOf(a.Ledger, record.Killed); {
	case actionOf(a.Ledger, record.Interrupted) != nil:
		return "the job was interrupted, went on growing, and was killed"
	case kill != nil && kill.Limit != nil:
		return fmt.Sprintf("%s, went on growing, and was killed %s later; a longer --limit-grace warns it sooner", sent, units.Duration(kill.Time-stop.Time))
	case kill != nil:
		return fmt.Sprintf("%s, and was killed when its grace of %s was over", sent, units.Duration(kill.Time-stop.Time))
	case a.End == nil:
		return sent + "; the recording stops before its end"
	case a.End.Signal == stop.Signal:
		return sent + ", which ended the command; a handler could save a checkpoint"
	case a.End.Signal != 0:
		return sent + ", and was then ended by " + unix.SignalName(syscall.Signal(a.End.Signal))
	default:
		return fmt.Sprintf("%s, and exited with status %d after %s", sent, a.End.Code, units.Duration(a.End.Time-stop.Time))
	}
}

package wording

import (
	"fmt"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/record"
	"whymem/internal/units"
)

// warnings say what the recording lacks.
func warnings(r *report.Report) []string {
	s, c := sentences{}, r.Conditions
	if outer := r.OuterRanks; outer != nil {
		s.addIf(len(r.MissingRanks) > 0, "there is no recording of %s, so the verdict leaves that out", Ranks(r.MissingRanks))
		s.addIf(len(outer.CutOff) > 0, "the recording of %s stops without an end", Ranks(outer.CutOff))
	}
	s.addOwnFault(c.OwnFault)
	for _, census := range c.FailedCensuses {
		s.add("%s; the job was not affected", rules.CensusFailure(census))
	}
	s.addIf(c.DamagedBytes > 0, "the recording is damaged: %s could not be read, and this is what the rest shows", units.Bytes(c.DamagedBytes))
	s.addIf(c.IsTruncated && r.Job.End != report.Running, "the recording's last part is cut off or damaged; this is what came before it")
	s.addIf(c.NoPagemap, "this kernel does not show which pages are resident, so mapped files have no names and sites are rough")
	s.addIf(c.IsHidden, "/proc gave only the counters of this job, so files have no names, what forks share is a guess, "+
		"and a limit in Slurm's variables is unknown; attach as the job's owner to see more")
	for _, version := range c.PythonsWithoutLines {
		s.add("this build of Python %s gives no Python lines; one with the GIL would", version)
	}
	s.addIf(c.IsOverflowed, "the job had more stacks or mappings than the probe holds, so some sites are rough")
	if c.End != nil && len(c.End.Edited) > 0 {
		s.add("%s changed during the run, so its lines here may not match the file", strings.Join(c.End.Edited[:min(len(c.End.Edited), 3)], ", "))
	}
	s.addDriverGaps(c.Driver)
	s.addIf(c.UnseenBy != "", "what %s runs is in none of these figures; put whymem inside %[1]s's command", c.UnseenBy)
	if unread := c.Folder.Unread; len(unread) > 0 {
		s.add("left out %s: %v", units.Plural(len(unread), "file", "files"), unread[0])
	}
	return s
}

var activities = map[record.Activity]string{
	record.Sampling: "noting an allocation", record.StartingAgent: "starting its agent", record.TakingCensus: "taking a heap census",
	record.Collecting: "collecting garbage", record.Trimming: "trimming the heap", record.AskingCUDA: "reading CUDA's figures",
}

func (s *sentences) addOwnFault(fault *report.OwnFault) {
	if fault == nil || activities[fault.Activity] == "" {
		return
	}
	who := fmt.Sprint("process ", fault.PID)
	if fault.IsJob {
		who = "the job"
	}
	s.add("whymem may be the cause: %s died while whymem was %s in it. To rule that out, run it again with --no-probe, "+
		"and report it to us if it then lives", who, activities[fault.Activity])
}

func (s *sentences) addDriverGaps(gaps report.DriverGaps) {
	if gaps.LastReading != nil {
		s.addIf(gaps.Trouble != "", "GPU memory is unknown after %s: %s", units.Duration(*gaps.LastReading), gaps.Trouble)
	} else {
		s.addIf(gaps.Trouble != "", "GPU memory is unknown: %s", gaps.Trouble)
	}
	for _, device := range gaps.Unreadable {
		s.add("%s could not be read in full: %s", device.Name, device.Trouble)
	}
	s.addIf(len(gaps.Unattributed) > 0, "processes on %s are unattributed, and may be the job's; in a container, --pid=host would tell", some(gaps.Unattributed))
	s.addIf(len(gaps.Unsized) > 0, "the driver did not say how much the job holds on %s", some(gaps.Unsized))
}

// some lists the first two of some names, and counts the rest.
func some(names []string) string {
	const shown = 2
	if len(names) <= shown {
		return strings.Join(names, " and ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

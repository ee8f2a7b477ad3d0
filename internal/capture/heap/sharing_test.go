package heap

import (
	"testing"

	"whymem/internal/capture/proctree"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

func TestWhenAForksFaultsCannotWait(t *testing.T) {
	for name, c := range map[string]struct {
		earlier              sharing
		faultsMiB, gainedMiB int64
		want                 bool
	}{
		"a warm-up":                           {sharing{}, 31, 0, false},
		"more than that":                      {sharing{}, 33, 0, true},
		"they went into new memory":           {sharing{}, 100, 100, false},
		"as many as copied nothing before":    {sharing{idleFaults: 1, maxChecked: 100 * units.MiB}, 200, 0, false},
		"many more than were ever checked":    {sharing{idleFaults: 1, maxChecked: 100 * units.MiB}, 240, 0, true},
		"as many as an earlier worker copied": {sharing{maxCopied: 40 * units.MiB, maxChecked: 40 * units.MiB}, 50, 0, false},
		"the family cannot be read":           {sharing{failures: maxSharingFailures}, 240, 0, false},
	} {
		root := &Process{Process: &proctree.Process{}, sharing: c.earlier}
		fork := &Process{Process: &proctree.Process{
			ParentProcess: root.Process, Inherited: units.GiB,
			Stat: procfs.Stat{Faults: c.faultsMiB * units.MiB / procfs.PageSize}, Status: procfs.Status{Anon: units.GiB + c.gainedMiB*units.MiB},
		}}
		if got := (&Reader{Processes: []*Process{root, fork}}).SharingIsUrgent(root); got != c.want {
			t.Errorf("%s: urgent is %v", name, got)
		}
	}
}

package files

import (
	"strings"

	"whymem/internal/capture/heap"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/probe"
)

const (
	// Libraries are paged in a little at a time for as long as a job runs, and only matter as a total.
	libraryPatience = 4
	// A fork has mostly the same pages of them as its parent, so one that lives for fewer seconds than this is spared.
	briefFork = 10.0
	// smallestFileGrowth is the least rise that makes a survey of files worth its discount.
	smallestFileGrowth = 1 * units.MiB
)

// fileSurvey is the result of the last look at one process's data files, or at its libraries.
type fileSurvey struct {
	files    map[fileKey]*residency
	bytes    int64
	resident int64 // the process's file and shared pages then, less those of its data files for libraries
}

// surveys are the last of one process.
type surveys struct {
	data, libraries fileSurvey
	maxResident     int64 // at any survey of its data
}

func (f *Tracker) of(p *heap.Process) *surveys {
	if f.surveys[p] == nil {
		f.surveys[p] = &surveys{}
	}
	return f.surveys[p]
}

// Forget drops the files of a process that has ended.
func (f *Tracker) Forget(p *heap.Process) {
	delete(f.surveys, p)
	f.stale = true
}

func fileResident(p *heap.Process) int64 { return p.Status.File + p.Status.Shmem }

// DataDrift is how far a process's file pages have moved since its last SurveyData.
func (f *Tracker) DataDrift(p *heap.Process) int64 {
	if !f.heap.HasPagemap {
		return 0
	}
	return distance(fileResident(p), f.of(p).data.resident)
}

// DataIsUrgent is true at a new high, unless the probe knows that too little is mapped for it to matter: every
// fork pages its libraries in again.
func (f *Tracker) DataIsUrgent(p *heap.Process) bool {
	return fileResident(p) >= f.of(p).maxResident+heap.UrgentRise && (!p.Probed || f.heap.MappedBytes(p) >= heap.LargestDrift)
}

// LibraryDrift is the same for SurveyLibraries, and waits until the data files are up to date.
func (f *Tracker) LibraryDrift(p *heap.Process) int64 {
	if !f.heap.HasPagemap || f.DataDrift(p) >= heap.SmallestDrift || (p.Inherited > 0 && f.heap.Tree.Now-p.Born < briefFork) {
		return 0
	}
	drift := distance(fileResident(p)-f.of(p).data.bytes, f.of(p).libraries.resident)
	if f.of(p).libraries.files != nil || p.Inherited > 0 {
		drift /= libraryPatience
	}
	return drift
}

// SurveyData measures the resident pages of a process's data files, and reports whether they grew.
func (f *Tracker) SurveyData(p *heap.Process) bool {
	before := f.of(p).data.bytes
	f.of(p).data, _ = f.surveyFiles(p, false)
	f.of(p).data.resident, f.of(p).maxResident = fileResident(p), max(f.of(p).maxResident, fileResident(p))
	return f.of(p).data.bytes-before >= smallestFileGrowth
}

// SurveyLibraries measures the resident pages of a process's libraries. They never count as growth.
func (f *Tracker) SurveyLibraries(p *heap.Process) bool {
	survey, written := f.surveyFiles(p, true)
	survey.resident = fileResident(p) - f.of(p).data.bytes
	f.of(p).libraries = survey
	f.heap.SetStatic(p, written)
	return false
}

// surveyFiles also returns what each library has written to its own data.
func (f *Tracker) surveyFiles(p *heap.Process, libraries bool) (fileSurvey, map[record.StackID]int64) {
	f.heap.ReadMaps(p)
	isCode := map[fileKey]bool{}
	for _, m := range p.Maps {
		if m.Executable && m.Inode != 0 {
			isCode[fileKey{m.Device, m.Inode}] = true
		}
	}
	mappers := f.heap.Mappers(p, libraries)
	survey, static := fileSurvey{files: map[fileKey]*residency{}}, map[record.StackID]int64{}
	for _, m := range p.Maps {
		key := fileKey{m.Device, m.Inode}
		kind := f.kindOf(m, isCode[key])
		if kind == "" || (kind == record.LibraryFile) != libraries || !m.Readable || probe.IsProbe(m.Path) {
			continue
		}
		file := survey.files[key]
		if file == nil {
			file = &residency{kind: kind, path: strings.TrimSuffix(m.Path, " (deleted)"), stride: 1}
			file.stack = mappers(m)
			survey.files[key] = file
		}
		if written := file.read(p.Handle, m); libraries && p.Probed && p.Inherited == 0 {
			static[f.heap.Stacks.Library(file.stack, m.Path)] += written
		}
	}
	for _, file := range survey.files {
		file.merge()
		survey.bytes += file.bytes()
	}
	f.stale = true
	return survey, static
}

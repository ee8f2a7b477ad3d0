package collect

import (
	"strings"

	"whymem/internal/capture/probeipc"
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
	files    map[fileKey]*residence
	bytes    int64
	resident int64 // the process's file and shared pages then, less those of its data files for libraries
}

func (p *process) fileResident() int64 { return p.status.File + p.status.Shmem }

func (c *Collector) dataDrift(p *process) int64 {
	if !c.hasPagemap {
		return 0
	}
	return distance(p.fileResident(), p.data.resident)
}

// dataIsUrgent is true at a new high, unless the probe knows that too little is mapped for it to matter: every
// fork pages its libraries in again.
func (c *Collector) dataIsUrgent(p *process) bool {
	if p.fileResident() < p.mostFilePages+urgentRise {
		return false
	}
	var mapped uint64
	for owner := p; owner != nil; owner = owner.parent {
		for i := range owner.heap.slots {
			if s := &owner.heap.slots[i]; s.Kind == probeipc.File {
				mapped += s.Weight
			}
		}
		if !owner.Forked {
			break
		}
	}
	return !p.Probed || mapped >= largestDrift
}

func (c *Collector) libraryDrift(p *process) int64 {
	if !c.hasPagemap || c.dataDrift(p) >= smallestDrift || (p.inherited > 0 && c.now-p.born < briefFork) {
		return 0
	}
	drift := distance(p.fileResident()-p.data.bytes, p.libraries.resident)
	if p.libraries.files != nil || p.inherited > 0 {
		drift /= libraryPatience
	}
	return drift
}

func (c *Collector) surveyData(p *process) bool {
	before := p.data.bytes
	c.readMaps(p)
	p.data = c.surveyFiles(p, false)
	p.data.resident, p.mostFilePages = p.fileResident(), max(p.mostFilePages, p.fileResident())
	return p.data.bytes-before >= smallestFileGrowth
}

func (c *Collector) surveyLibraries(p *process) bool {
	c.readMaps(p)
	for source, amount := range p.heap.amounts {
		if source.Kind == record.Static {
			c.add(p.heap, source, -amount.Bytes, 0)
		}
	}
	rest := p.rest()
	p.libraries = c.surveyFiles(p, true)
	p.libraries.resident = p.fileResident() - p.data.bytes
	// What the libraries have written to their own data had been outside the heap, with no name.
	if !p.heap.hasStatic {
		p.outside, p.heap.hasStatic = max(p.outside-(rest-p.rest()), 0), true
	}
	return false
}

func (c *Collector) surveyFiles(p *process, libraries bool) fileSurvey {
	isCode := map[fileKey]bool{}
	for _, m := range p.maps {
		if m.Executable && m.Inode != 0 {
			isCode[fileKey{m.Device, m.Inode}] = true
		}
	}
	mappers := c.mappers(p, libraries)
	survey := fileSurvey{files: map[fileKey]*residence{}}
	for _, m := range p.maps {
		key := fileKey{m.Device, m.Inode}
		kind := c.files.kindOf(m, isCode[key])
		if kind == "" || (kind == record.LibraryFile) != libraries || !m.Readable || probe.IsProbe(m.Path) {
			continue
		}
		file := survey.files[key]
		if file == nil {
			file = &residence{kind: kind, path: strings.TrimSuffix(m.Path, " (deleted)"), stride: 1}
			file.stack = mappers(key)
			survey.files[key] = file
		}
		if written := file.read(p.handle, m); libraries && p.Probed && p.inherited == 0 {
			c.add(p.heap, record.Source{Kind: record.Static, Stack: c.stacks.library(file.stack, m.Path)}, written, 0)
		}
	}
	for _, file := range survey.files {
		file.merge()
		survey.bytes += file.bytes()
	}
	c.files.stale = true
	return survey
}

// mappers returns a function that gives the stack which mapped or loaded a file, in this process or before a fork.
func (c *Collector) mappers(p *process, libraries bool) func(fileKey) record.StackID {
	wanted := probeipc.File
	if libraries {
		wanted = probeipc.Library
	}
	known := map[fileKey]record.StackID{}
	for owner := p; owner != nil; owner = owner.parent {
		for _, s := range owner.heap.slots {
			if s.Kind != wanted {
				continue
			}
			if m := p.maps.Find(s.Address); m != nil && known[fileKey{m.Device, m.Inode}] == 0 {
				known[fileKey{m.Device, m.Inode}] = c.stacks.of(owner, s.Stack)
			}
		}
		if !owner.Forked {
			break
		}
	}
	return func(key fileKey) record.StackID {
		stack, found := known[key]
		if !found && libraries && p.table != nil && !p.Forked {
			return c.stacks.of(p, p.table.Header.LastDlopen)
		}
		return stack
	}
}

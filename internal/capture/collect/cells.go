package collect

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// However old the kernel, a cell that changes its memory gets a sample for each of this many parts of its age.
	samplesPerCell = 30
	cellStep       = 1 * units.MiB
)

// notebook is what a kernel has said of its cells.
type notebook struct {
	// cell is the latest, and level the job's memory at the last sample that was written for it.
	cell  record.Cell
	level int64
	// files has the cell behind each name that IPython compiled code under. No such file exists.
	files map[string]cellFile
	// interruptions are those that the user has not been told of.
	interruptions []record.Action
}

type cellFile struct {
	name string
	// offset is the number of the cell's lines before this code, as under %%time.
	offset int
}

func (n *notebook) isRunning() bool { return n.cell.ID > 0 && n.cell.To == 0 }

// age is how long the running cell has run, or else the job.
func (n *notebook) age(now float64) float64 {
	if n.isRunning() {
		return now - n.cell.From
	}
	return now
}

func (n *notebook) wantsSample(now, sinceLast float64, level int64) bool {
	if !n.isRunning() || sinceLast < n.age(now)/samplesPerCell || distance(level, n.level) < cellStep {
		return false
	}
	n.level = level
	return true
}

// numberedFile is how ipykernel named a cell before version 6.
var numberedFile = regexp.MustCompile(`^<ipython-input-(\d+)-`)

// locate gives a frame of a cell the cell's name and line.
func (n *notebook) locate(frame *record.Frame) {
	if file, found := n.files[frame.File]; found {
		frame.File, frame.Line = file.name, frame.Line+file.offset
	} else if n.files != nil && numberedFile.MatchString(frame.File) {
		frame.File = "In[" + numberedFile.FindStringSubmatch(frame.File)[1] + "]"
	}
}

// BeginCell notes that a cell is about to run. Of its source, the recording gets the first line and those of sites.
func (c *Collector) BeginCell(number int, source string, results []record.Result) {
	c.EndCell()
	c.sampleNow()
	n, lines := &c.stacks.notebook, strings.Split(source, "\n")
	n.cell = record.Cell{ID: n.cell.ID + 1, Number: number, From: c.now, Results: results}
	c.stacks.sources.cells[n.cell.Name()] = lines
	isCode := func(line string) bool {
		line = strings.TrimSpace(line)
		return line != "" && !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "%%")
	}
	n.cell.Title = c.stacks.sources.line(n.cell.Name(), slices.IndexFunc(lines, isCode)+1)
	c.Out.Add(record.Line{Cell: new(n.cell)})
}

// NameCode says that the code compiled under this name is the running cell's, after so many of its lines.
func (c *Collector) NameCode(file string, offset int) {
	n := &c.stacks.notebook
	if n.files == nil {
		n.files = map[string]cellFile{}
	}
	n.files[file] = cellFile{n.cell.Name(), offset}
}

// EndCell notes that the running cell, if any, is over.
func (c *Collector) EndCell() {
	n := &c.stacks.notebook
	if !n.isRunning() {
		return
	}
	c.sampleNow()
	n.cell.To = c.now
	c.Out.Add(record.Line{Cell: new(n.cell)})
	for file := range n.files {
		if strings.HasPrefix(file, "<timed") {
			delete(n.files, file) // every timed cell has this name
		}
	}
}

// Interruptions returns those since the last call.
func (c *Collector) Interruptions() (actions []record.Action) {
	actions, c.stacks.notebook.interruptions = c.stacks.notebook.interruptions, nil
	return actions
}

// RequestCensus asks a process for a census, whatever the budget says. It takes one when it next allocates.
func (c *Collector) RequestCensus(pid int) {
	c.sampleNow()
	if p := c.tree.byPID[pid]; p != nil && p.HasCensus && p.table != nil && c.MaxPause > 0 {
		p.census.isOwed = true
		c.requestIfOwed(p)
	}
}

func (c *Collector) requestIfOwed(p *process) {
	if p.census.isOwed && p.census.request == nil && p.census.snapshot == nil {
		p.census.isOwed = false
		c.request(p, c.newRequest(p, c.MaxPause))
	}
}

// AwaitsCensus reports whether a process has yet to finish the census that it was asked for.
func (c *Collector) AwaitsCensus(pid int) bool {
	p := c.tree.byPID[pid]
	if p == nil || p.table == nil || p.table.Refresh() != nil {
		return false
	}
	c.readCensus(p)
	c.followSnapshots()
	c.requestIfOwed(p)
	return p.census.request != nil || p.census.isOwed
}

// WriteOut brings the recording up to this moment.
func (c *Collector) WriteOut() error {
	c.sampleNow()
	return c.Out.Flush()
}

func (c *Collector) sampleNow() {
	// Each end of a cell has a sample of its own, and so a time of its own.
	const resolution = 0.001
	for c.now = c.elapsed(); c.now <= c.journal.lastRead; c.now = c.elapsed() {
		c.Clock.Sleep(seconds(resolution))
	}
	c.read()
	c.writeSample()
}

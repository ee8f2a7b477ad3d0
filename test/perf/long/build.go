package long

import (
	"fmt"
	"io"

	"whymem/internal/record"
	"whymem/internal/units"
)

// Build is make, with so many brief children at once. A quarter are scripts, each with a name of its own.
type Build struct {
	Seconds float64
	AtOnce  int
}

// Write writes the recording's lines.
func (job Build) Write(out io.Writer) (Truth, error) {
	r := newRecorder(out, 1)
	maker := record.Usage{ID: 1, Anon: 20 * units.MiB, File: 2 * units.MiB, Tables: 64 * units.KiB, Threads: 1}
	r.announce(record.Process{ID: 1, PID: 100, Command: []string{"make", fmt.Sprint("-j", job.AtOnce)}, Probed: true})
	const callers = 40
	for id := range record.StackID(callers) {
		r.Add(record.Line{Frame: &record.Frame{ID: id + 1, Library: "/usr/libexec/gcc/x86_64-linux-gnu/13/cc1plus", Offset: r.random.Uint64N(1 << 24)}})
	}
	children := make([]record.Usage, job.AtOnce)
	read := func() (rss int64) {
		for i := range children {
			anon := 10*units.MiB + r.upTo(200*units.MiB)
			children[i] = record.Usage{Anon: anon, File: 20 * units.MiB, Tables: pages(float64(anon) / 400), Faults: anon / page, Threads: 1}
			rss += anon + children[i].File
		}
		return rss + maker.Anon + maker.File
	}
	sample := func() []record.Usage {
		usages := []record.Usage{maker}
		for _, child := range children {
			child.ID = r.Processes + 1
			for _, caller := range r.random.Perm(callers)[:3] {
				source := record.Source{Kind: record.Malloc, Stack: record.StackID(caller + 1)}
				child.Heap = append(child.Heap, record.Amount{Source: source, Bytes: pages(float64(child.Anon) / 4)})
			}
			r.announce(record.Process{ID: child.ID, PID: 100 + child.ID, Parent: 1, Command: stepOf(child.ID), Probed: true, Allocator: "glibc"})
			usages = append(usages, child)
		}
		return usages
	}
	return r.run(job.Seconds, read, sample, func() []record.FileUsage { return nil })
}

func stepOf(id int) []string {
	if id%4 == 0 {
		return []string{"/bin/sh", fmt.Sprintf("build/steps/generate-%d.sh", id)}
	}
	command := []string{"/usr/libexec/gcc/x86_64-linux-gnu/13/cc1plus", "-quiet", fmt.Sprintf("src/module%d/part%d.cc", id%300, id)}
	for i := range 13 {
		command = append(command, fmt.Sprint("-I/home/user/project/third_party/library", i, "/include"))
	}
	return command
}

// Package files measures the memory that a job has in files: the resident pages of mapped data and libraries, and the
// files that it wrote to a tmpfs.
package files

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/capture/heap"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

type fileKey struct{ device, inode uint64 }

type seriesKey struct {
	kind    record.FileKind
	pattern string
	stack   record.StackID
}

// series is the files of one pattern and one stack, which are recorded as one.
type series struct {
	record.File
	usage, written record.FileUsage
	declared       bool
}

// maxMappers is more than a page lists.
const maxMappers = 32

func (s *series) addMappers(processes []int) {
	for _, id := range processes {
		if s.Kind != record.LibraryFile && len(s.Mappers) < maxMappers && !slices.Contains(s.Mappers, id) {
			s.Mappers, s.declared = append(s.Mappers, id), false
		}
	}
}

// Tracker adds up the files of the whole tree, with each page counted once.
type Tracker struct {
	Tmpfs map[uint64]string // mount points by device
	// MachineShmem is Shmem of /proc/meminfo, and ShmUsed what /dev/shm holds. The caller keeps both up to date.
	MachineShmem, ShmUsed int64

	heap    *heap.Reader
	surveys map[*heap.Process]*surveys
	written map[fileKey]*tmpfsFile
	// shmemAt is the machine's shared memory when the written files were last measured.
	shmemAt, shmUsedAt, maxShmem int64
	series                       map[seriesKey]*series
	patterns                     map[string]string
	stale                        bool
	unmeasured                   int
}

// New returns a tracker for the reader's processes.
func New(reader *heap.Reader) *Tracker {
	return &Tracker{
		Tmpfs: reader.Tree.Proc.Tmpfs(), heap: reader, shmemAt: unknown, surveys: map[*heap.Process]*surveys{},
		written: map[fileKey]*tmpfsFile{}, series: map[seriesKey]*series{},
	}
}

const unknown = -1

const tablePrefix = "whymem-table"

// kindOf is "" for what is not a file of the job's.
func (f *Tracker) kindOf(m procfs.Mapping, isCode bool) record.FileKind {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(m.Path, prefix) }
	switch {
	case m.Device == 0 || strings.Contains(m.Path, tablePrefix):
		return ""
	case isCode:
		return record.LibraryFile
	case f.Tmpfs[m.Device] != "" && (!hasPrefix("/dev/") || hasPrefix("/dev/shm/")),
		m.Shared && hasPrefix("/dev/zero"), hasPrefix("/memfd:"), hasPrefix("/SYSV"), hasPrefix("[anon_shmem"):
		return record.SharedFile
	case hasPrefix("/dev/") || !hasPrefix("/"):
		return ""
	default:
		return record.DataFile
	}
}

var (
	serialWord = regexp.MustCompile(`[[:alnum:]]*[0-9][[:alnum:]]*`)
	numbered   = regexp.MustCompile(`^[[:alpha:]]{2,}[0-9]+$`)
	extension  = regexp.MustCompile(`\.[[:alpha:]][[:alnum:]]{0,6}$`)
)

// patternOf replaces the words of a path that look like numbers or random names: shard12.h5 becomes shard*.h5.
func patternOf(path string) string {
	suffix := extension.FindString(path)
	return serialWord.ReplaceAllStringFunc(strings.TrimSuffix(path, suffix), func(word string) string {
		if numbered.MatchString(word) {
			return strings.TrimRight(word, "0123456789") + "*"
		}
		return "*"
	}) + suffix
}

// union is a file as all processes together have it. It borrows the first one's residency until a second has it too.
type union struct {
	*residency
	summed  int64
	mappers []int
}

func (f *Tracker) unite() map[fileKey]union {
	unions := map[fileKey]union{}
	for _, p := range f.heap.Processes {
		for _, survey := range []fileSurvey{f.of(p).data, f.of(p).libraries} {
			for key, file := range survey.files {
				u, both := unions[key], file
				if u.residency != nil {
					both = &residency{u.kind, u.path, u.stack, max(u.stride, file.stride), slices.Concat(u.chunks, file.chunks)}
					both.merge()
					if !f.heap.Stacks.HasUser(u.stack) && file.stack != 0 {
						both.stack = file.stack
					}
				}
				unions[key] = union{both, u.summed + file.bytes(), append(u.mappers, p.ID)}
			}
		}
	}
	return unions
}

// Total adds up the latest surveys.
func (f *Tracker) Total() {
	if !f.stale {
		return
	}
	f.stale = false
	for _, s := range f.series {
		s.usage = record.FileUsage{ID: s.ID}
	}
	known := f.patterns
	f.patterns = make(map[string]string, len(known))
	add := func(kind record.FileKind, path string, stack record.StackID, bytes, summed int64, mappers []int) {
		if bytes == 0 {
			return
		}
		pattern := path
		if kind != record.LibraryFile {
			pattern = known[path]
			if pattern == "" {
				pattern = patternOf(path)
			}
			f.patterns[path] = pattern
		}
		key := seriesKey{kind, pattern, stack}
		if f.series[key] == nil {
			id := len(f.series) + 1
			f.series[key] = &series{
				File:  record.File{ID: id, Kind: kind, Path: path, Pattern: pattern, Stack: stack},
				usage: record.FileUsage{ID: id}, written: record.FileUsage{ID: id},
			}
		}
		f.series[key].addMappers(mappers)
		usage := &f.series[key].usage
		usage.Bytes, usage.Summed, usage.Count = usage.Bytes+bytes, usage.Summed+summed, usage.Count+1
	}
	unions := f.unite()
	for key, file := range f.written {
		bytes, summed, stack, mappers := file.bytes, int64(0), file.stack, unions[key].mappers
		if u, isMapped := unions[key]; isMapped {
			bytes, summed = max(bytes, u.bytes()), u.summed
			if !f.heap.Stacks.HasUser(stack) && u.stack != 0 {
				stack = u.stack
			}
			delete(unions, key)
		}
		add(record.SharedFile, file.path, stack, bytes, summed, mappers)
	}
	for _, u := range unions {
		add(u.kind, u.path, u.stack, u.bytes(), u.summed, u.mappers)
	}
}

// Changed returns the files' part of a sample, and writes the lines that go before it.
func (f *Tracker) Changed() (changed []record.FileUsage) {
	for _, s := range f.series {
		if !record.WorthWriting(s.usage.Bytes, s.written.Bytes) && !record.WorthWriting(s.usage.Summed, s.written.Summed) {
			continue
		}
		if !s.declared {
			s.declared = true
			f.heap.Stacks.Write(s.Stack)
			f.heap.Out.Add(record.Line{File: &s.File})
		}
		s.written = s.usage
		changed = append(changed, s.usage)
	}
	return changed
}

// Shared returns the size of the job's tmpfs files, and of the other shared memory that it maps.
func (f *Tracker) Shared() (written, other int64) {
	for _, file := range f.written {
		written += file.bytes
	}
	for _, s := range f.series {
		if s.Kind == record.SharedFile {
			other += s.usage.Bytes
		}
	}
	return written, max(other-written, 0)
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

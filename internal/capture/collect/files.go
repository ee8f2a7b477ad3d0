package collect

import (
	"regexp"
	"slices"
	"strings"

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

// files adds up the files of the whole tree, with each page counted once.
type files struct {
	tmpfs   map[uint64]string // mount points by device
	written map[fileKey]*tmpfsFile
	// shmemAt is the machine's shared memory when the written files were last measured.
	shmemAt, shmUsedAt, mostShmem int64
	series                        map[seriesKey]*series
	patterns                      map[string]string
	stale                         bool
	unmeasured                    int
	isUser                        func(record.StackID) bool
}

func newFiles(tmpfs map[uint64]string, isUser func(record.StackID) bool) *files {
	return &files{
		tmpfs: tmpfs, isUser: isUser, shmemAt: unknown,
		written: map[fileKey]*tmpfsFile{}, series: map[seriesKey]*series{},
	}
}

const tablePrefix = "whymem-table"

// kindOf is "" for what is not a file of the job's.
func (f *files) kindOf(m procfs.Mapping, isCode bool) record.FileKind {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(m.Path, prefix) }
	switch {
	case m.Device == 0 || strings.Contains(m.Path, tablePrefix):
		return ""
	case isCode:
		return record.LibraryFile
	case f.tmpfs[m.Device] != "" && (!hasPrefix("/dev/") || hasPrefix("/dev/shm/")),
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

// union is a file as all processes together have it. It borrows the first one's residence until a second has it too.
type union struct {
	*residence
	summed int64
}

func (f *files) unite(processes []*process) map[fileKey]union {
	unions := map[fileKey]union{}
	for _, p := range processes {
		for _, survey := range []fileSurvey{p.data, p.libraries} {
			for key, file := range survey.files {
				u, both := unions[key], file
				if u.residence != nil {
					both = &residence{u.kind, u.path, u.stack, max(u.stride, file.stride), slices.Concat(u.chunks, file.chunks)}
					both.merge()
					if !f.isUser(u.stack) && file.stack != 0 {
						both.stack = file.stack
					}
				}
				unions[key] = union{both, u.summed + file.bytes()}
			}
		}
	}
	return unions
}

func (f *files) total(processes []*process) {
	if !f.stale {
		return
	}
	f.stale = false
	for _, s := range f.series {
		s.usage = record.FileUsage{ID: s.ID}
	}
	known := f.patterns
	f.patterns = make(map[string]string, len(known))
	add := func(kind record.FileKind, path string, stack record.StackID, bytes, summed int64) {
		if bytes == 0 {
			return
		}
		pattern := path
		if kind != record.LibraryFile {
			if pattern = known[path]; pattern == "" {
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
		usage := &f.series[key].usage
		usage.Bytes, usage.Summed, usage.Count = usage.Bytes+bytes, usage.Summed+summed, usage.Count+1
	}
	unions := f.unite(processes)
	for key, file := range f.written {
		bytes, summed, stack := file.bytes, int64(0), file.stack
		if u, isMapped := unions[key]; isMapped {
			bytes, summed = max(bytes, u.bytes()), u.summed
			if !f.isUser(stack) && u.stack != 0 {
				stack = u.stack
			}
			delete(unions, key)
		}
		add(record.SharedFile, file.path, stack, bytes, summed)
	}
	for _, u := range unions {
		add(u.kind, u.path, u.stack, u.bytes(), u.summed)
	}
}

package inject

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/sys/elfsym"
	"whymem/internal/sys/procfs"
	"whymem/internal/sys/ptrace"
	"whymem/probe"
)

// stubMark lies before a stub. A pending call may still lead to that of another version, so it is never overwritten.
const stubMark = "whymem's stub:\x00\x00"

// lastingLibrary matches those that are never unloaded. They have the functions that the stub needs, and room for it.
var lastingLibrary = regexp.MustCompile(`^(lib(python3|(c|m|dl|pthread|util|rt|z|expat)[.-])|ld-|.*\.cpython-3)`)

var errNotPython = errors.New("it is not CPython 3.8 or later")

// program is what has been read of a process, without touching it.
type program struct {
	request request
	// interpreter is the file with Python's own code, and maps are all of the process's.
	interpreter procfs.Mapping
	maps        procfs.Maps
}

func fileOf(m procfs.Mapping) string { return path.Base(strings.TrimSuffix(m.Path, " (deleted)")) }

func readProgram(handle *procfs.Process, memory *os.File) (*program, error) {
	maps, err := handle.Maps()
	if err != nil {
		return nil, err
	}
	p, exports, executable := &program{maps: maps}, map[string]uint64{}, handle.Executable()
	for _, m := range maps {
		isProbe := probe.IsProbe(fileOf(m))
		if m.Offset != 0 || m.Inode == 0 || m.Shared || m.Path != executable && !isProbe && !lastingLibrary.MatchString(fileOf(m)) {
			continue
		}
		loaded, err := elfsym.ReadLoaded(memory, m.Start)
		switch {
		case err != nil || loaded.Machine != ptrace.Machine:
			continue
		case isProbe && fileOf(m) != probe.InjectedName():
			return nil, errors.New("it has the probe of a `whymem run`, or of another version of whymem")
		case isProbe:
			p.request.Enter = loaded.Exports[enterName]
			continue
		case loaded.Exports["Py_AddPendingCall"] != 0 && p.interpreter.Inode == 0:
			p.interpreter = m
		}
		for name, address := range loaded.Exports {
			exports[name] = cmp.Or(exports[name], address)
		}
		p.request.Stub = cmp.Or(p.request.Stub, placeForStub(memory, loaded))
	}
	switch {
	case exports["PyConfig_Read"] == 0: // new in 3.8
		return nil, errNotPython
	case exports["_Py_DecRefShared"] != 0:
		return nil, errors.New("its Python is free-threaded")
	case exports["gnu_get_libc_version"] == 0:
		return nil, errors.New("it does not use glibc, as on Alpine")
	case p.request.Stub == 0:
		return nil, errors.New("none of its libraries has room for the code that would load the probe")
	}
	for name, field := range p.request.functions() {
		if *field = exports[name]; *field == 0 {
			return nil, errors.New("it has no " + name)
		}
	}
	return p, nil
}

// placeForStub is in the padding behind a library's code, or 0.
func placeForStub(memory *os.File, loaded elfsym.Loaded) uint64 {
	const alignment = 16
	at, wanted := (loaded.PaddingStart+alignment-1)&^(alignment-1), slices.Concat([]byte(stubMark), probe.Stub())
	found := make([]byte, len(wanted))
	if _, err := memory.ReadAt(found, int64(at)); err != nil || at+uint64(len(wanted)) > loaded.PaddingEnd ||
		bytes.HasPrefix(found, []byte(stubMark)) && !bytes.Equal(found, wanted) {
		return 0
	}
	return at + uint64(len(stubMark))
}

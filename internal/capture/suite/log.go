package suite

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/probeipc"
	"whymem/internal/units"
)

// Waiting for whymem would double the time of a tiny test. So after one, the process only copies two counters from its
// table into a log, with the next test's name. whymem reads the log when it next looks, even after the process's death.

const (
	tableName = "whymem-table"
	// The counters are the header's Epoch and Serial, which lie side by side.
	countersAt, countersSize = unsafe.Offsetof(probeipc.Header{}.Epoch), 8
	// longestLog is far more than a process writes before it asks whymem, which empties the log.
	longestLog = 16 * units.MiB
)

// Log tells a process where to append its entries, and which of its own bytes to copy into each.
type Log struct {
	Path    string `json:"path"`
	Address uint64 `json:"address"`
	Size    int    `json:"size"`
}

// entry is a line of the log. WasElsewhere is of the test before.
type entry struct {
	Test, Counters string
	WasElsewhere   bool `json:"was_elsewhere"`
}

type log struct {
	file *os.File // nil until it is opened
	read int64
}

// OpenLog returns nil if there can be none. The process then asks at each test.
func (r *Runner) OpenLog() *Log {
	if r.log.file == nil {
		descriptor, err := unix.MemfdCreate("whymem-tests", unix.MFD_CLOEXEC)
		if err != nil {
			return nil
		}
		r.log.file = os.NewFile(uintptr(descriptor), "log")
	}
	maps, _ := r.process.Handle.Maps()
	for _, m := range maps {
		if strings.Contains(m.Path, tableName) && m.Offset == 0 {
			return &Log{fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), r.log.file.Fd()), m.Start + uint64(countersAt), countersSize}
		}
	}
	return nil
}

// catchUp begins the tests that were logged since the last call.
func (r *Runner) catchUp() {
	if r.log.file == nil {
		return
	}
	text, _ := io.ReadAll(io.NewSectionReader(r.log.file, r.log.read, longestLog))
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	r.log.read += int64(len(text))
	for line := range bytes.Lines(text) {
		var logged entry
		if json.Unmarshal(line, &logged) != nil {
			continue
		}
		counters, _ := hex.DecodeString(logged.Counters)
		if len(counters) != countersSize {
			continue
		}
		if logged.WasElsewhere {
			r.NoteElsewhere()
		}
		r.openTest(logged.Test)
		r.beginSpan(binary.NativeEndian.Uint32(counters), binary.NativeEndian.Uint32(counters[countersSize/2:]))
	}
}

// empty is safe only while the process waits.
func (l *log) empty() {
	if l.read > 0 && l.file.Truncate(0) == nil {
		l.read = 0
	}
}

func (l *log) close() {
	if l.file != nil {
		l.file.Close()
	}
}

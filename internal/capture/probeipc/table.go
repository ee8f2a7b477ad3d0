// Package probeipc reads the tables that the probe shares, one for each process of the job.
//
// A table is written without any lock that we could take, by a process that may be corrupt. So it is read with
// pread and never mapped, every count is bounded, and an entry that was changing is simply wrong for one reading.
package probeipc

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxName is the longest name that the probe stores, with its NUL.
const maxName = 512

var at *layout

// Table is one process's table. Header holds what the last Refresh read.
type Table struct {
	PID    int
	Header Header

	file                           *os.File
	eventsRead                     uint64
	peakRequests, maxSparseSamples uint32
	censuses                       uint32
	gpuRequests                    uint32
	pinBudget                      time.Duration
	copyRound                      uint32
}

func bytesOf[T any](items []T) []byte {
	var item T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(item)))
}

// read returns count entries of the array at offset, starting at first, in buffer if it is large enough.
func read[T any](t *Table, buffer []T, offset uintptr, first, count int) []T {
	buffer = slices.Grow(buffer[:0], count)[:count]
	var item T
	if _, err := t.file.ReadAt(bytesOf(buffer), int64(offset)+int64(first)*int64(unsafe.Sizeof(item))); err != nil {
		return buffer[:0]
	}
	return buffer
}

// write ignores failure: the probe then goes without a request, which it must cope with anyway.
func write[T any](t *Table, offset uintptr, items ...T) {
	_, _ = t.file.WriteAt(bytesOf(items), int64(offset))
}

// Refresh reads the header again.
func (t *Table) Refresh() error {
	if len(read(t, unsafe.Slice(&t.Header, 1), unsafe.Offsetof(at.header), 0, 1)) == 0 || t.Header.Magic != magic {
		t.Header = Header{}
		return errors.New("not a table of this version of the probe")
	}
	return nil
}

// Close lets the kernel free the table once the process has ended too.
func (t *Table) Close() { _ = t.file.Close() }

// Resident is the memory that the table itself takes.
func (t *Table) Resident() int64 {
	var status unix.Stat_t
	if unix.Fstat(int(t.file.Fd()), &status) != nil {
		return 0
	}
	return status.Blocks * 512
}

// Python returns the interpreter's version, or "".
func (t *Table) Python() string { return untilNUL(t.Header.Interpreter[:]) }

// Blocks returns the blocks by slot, unused ones included.
func (t *Table) Blocks(buffer []Block) []Block {
	return read(t, buffer, unsafe.Offsetof(at.blocks), 0, min(int(t.Header.Blocks), maxBlocks))
}

// Node returns one node. Its parent always has a smaller number, so following parents ends.
func (t *Table) Node(id uint32) (Node, bool) {
	if id == 0 || id >= maxNodes {
		return Node{}, false
	}
	nodes := read[Node](t, nil, unsafe.Offsetof(at.nodes), int(id), 1)
	if len(nodes) == 0 || nodes[0].Parent >= id {
		return Node{}, false
	}
	return nodes[0], true
}

// Text returns the name at an offset.
func (t *Table) Text(offset uint32) string { return t.name(unsafe.Offsetof(at.text), maxText, offset) }

func (t *Table) name(pool uintptr, size, offset uint32) string {
	if offset == 0 || offset >= size {
		return ""
	}
	var buffer [maxName]byte
	return untilNUL(read(t, buffer[:], pool, int(offset), maxName))
}

func untilNUL(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}

// Path is the file's path when it was created.
func (e *Event) Path() string { return untilNUL(e.RawPath[:]) }

// NewEvents returns the events since the last call, less any that the ring has overwritten.
func (t *Table) NewEvents() []Event {
	var events []Event
	end := t.Header.Events
	for next := max(t.eventsRead, end-min(end, maxEvents)); next < end; next++ {
		events = append(events, read[Event](t, nil, unsafe.Offsetof(at.events), int(next%maxEvents), 1)...)
	}
	t.eventsRead = end
	return events
}

// Freed returns the places of freed blocks, in no order.
func (t *Table) Freed() []Freed {
	freed := read[Freed](t, nil, unsafe.Offsetof(at.freed), 0, maxFreed)
	return slices.DeleteFunc(freed, func(f Freed) bool { return f.Size == 0 })
}

// AbovePresent returns, by stack, how much more was allocated at the peak since ResetPeak than is now.
func (t *Table) AbovePresent() map[uint32]int64 {
	excess := map[uint32]int64{}
	for id, node := range read[Node](t, nil, unsafe.Offsetof(at.nodes), 0, min(int(t.Header.Nodes), maxNodes)) {
		if node.Epoch == t.Header.Epoch && node.AtPeak > node.Live {
			excess[uint32(id)] = node.AtPeak - node.Live
		}
	}
	return excess
}

// ResetPeak makes the probe look for a new peak from its present level.
func (t *Table) ResetPeak() {
	t.peakRequests++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.peakRequest), t.peakRequests)
}

// SparseWeight is the bytes that a sparse sample stands for.
const SparseWeight = 2 << 20

// AllowSparse lets the probe sample sparsely while fewer than so many of those samples are live.
func (t *Table) AllowSparse(samples uint32) {
	if samples != t.maxSparseSamples {
		t.maxSparseSamples = samples
		write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.maxSparseSamples), samples)
	}
}

// WatchPins lets the probe spend some more CPU time on recording small blocks that lie alone.
func (t *Table) WatchPins(cost time.Duration) {
	t.pinBudget += cost
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.pinBudget), uint64(t.pinBudget))
}

// SetCode tells the probe where code is, in order of address.
func (t *Table) SetCode(ranges []CodeRange) {
	ranges = ranges[:min(len(ranges), maxCode)]
	base := unsafe.Offsetof(at.control)
	write(t, base+unsafe.Offsetof(at.control.code), ranges...)
	write(t, base+unsafe.Offsetof(at.control.codeRanges), uint64(len(ranges)))
}

// Package pyframes reads the running Python frames of another process, without stopping it. The frames may change
// while they are read, so a stack can be lost. No reading can harm the process.
package pyframes

import (
	"encoding/binary"
	"slices"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

const (
	// These bound a chain that has changed under us. The second is the probe's own bound.
	maxThreads, maxFrames = 64, 512
	maxName, maxLineTable = 512, 1 << 20
	maxCodes              = 4096
	// No frame or code object has its fields further in.
	maxOffset = 1024

	// The same in every version: a thread state's links to the next newer thread and to its interpreter, and the fields
	// of any object, of a string and of bytes.
	newerThread, stateInterpreter                                      = 0, 16
	objectReferences, objectType, objectLength, stringState, bytesData = 0, 8, 16, 32, 32
	// From 3.14 a frame's references carry flags in these bits.
	tagBits = 3
)

// Reader reads one process.
type Reader struct {
	memory    cachedMemory
	layout    probeipc.Frames
	codes     map[codeKey]*code
	hasModule bool
}

// codeKey has the address of the line table too, because a freed code object's address is soon used again.
type codeKey struct{ code, lines uint64 }

type code struct {
	file, name string
	firstLine  int
	lineTable  []byte
}

// New takes the layout that the process's probe has published. With one that the job has overwritten, it finds no frames.
func New(memory Memory, layout probeipc.Frames) *Reader {
	offsets := []int32{layout.FramePrevious, layout.FrameCode, layout.FrameInstruction, layout.CodeLines, layout.CodeFile, layout.CodeName, layout.CodeFirstLine}
	if slices.Min(offsets) < 0 || slices.Max(offsets) > maxOffset {
		layout = probeipc.Frames{}
	}
	return &Reader{memory: cachedMemory{Memory: memory}, layout: layout, codes: map[codeKey]*code{}}
}

// Stacks returns the stack of each thread that could be read, outermost frame first.
func (r *Reader) Stacks() (stacks [][]record.Frame) {
	state := r.layout.MainThread
	for i := 0; state != 0 && i < maxThreads; i, state = i+1, r.memory.word(state, newerThread) {
		if stack := r.stackOf(state); len(stack) > 0 {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// Main returns the main thread's stack, outermost frame first.
func (r *Reader) Main() []record.Frame { return r.stackOf(r.layout.MainThread) }

func (r *Reader) stackOf(state uint64) (stack []record.Frame) {
	r.memory.forget()
	next := r.memory.word(state, r.layout.StateFrame)
	if r.layout.StateFrameHop >= 0 {
		next = r.memory.word(next, r.layout.StateFrameHop)
	}
	for depth := 0; next != 0 && depth < maxFrames; depth++ {
		frame := r.memory.object(next, r.layout.FramePrevious, r.layout.FrameCode, r.layout.FrameInstruction)
		next = frame.word(r.layout.FramePrevious)
		address := frame.word(r.layout.FrameCode) &^ tagBits
		c := r.codeAt(address)
		if c == nil || c.file == c.name || c.file == "<shim>" {
			continue // a frame of the interpreter's own
		}
		offset := int(frame.word(r.layout.FrameInstruction)-address) - int(r.layout.CodeBytecode)
		if unit := int(r.layout.InstructionUnit); unit != 0 {
			offset = unit * frame.number(r.layout.FrameInstruction)
		}
		stack = append(stack, record.Frame{File: c.file, Function: c.name, Line: c.firstLine + lineDelta(r.layout.Minor, c.lineTable, offset)})
	}
	slices.Reverse(stack)
	// A main thread that has once begun in a module always does, unless its frames changed while they were read.
	if state == r.layout.MainThread && len(stack) > 0 {
		isWhole := stack[0].Function == "<module>" || stack[0].Function == "_run_module_as_main"
		if r.hasModule = r.hasModule || isWhole; r.hasModule && !isWhole {
			return nil
		}
	}
	return stack
}

func (r *Reader) codeAt(address uint64) *code {
	fields := r.memory.object(address, objectType, r.layout.CodeLines, r.layout.CodeFile, r.layout.CodeName, r.layout.CodeFirstLine)
	key := codeKey{address, fields.word(r.layout.CodeLines)}
	if known := r.codes[key]; known != nil {
		return known
	}
	length := r.memory.word(key.lines, objectLength)
	if fields.word(objectType) != r.layout.CodeType || length > maxLineTable {
		return nil
	}
	if len(r.codes) == maxCodes {
		clear(r.codes)
	}
	r.codes[key] = &code{
		file: r.text(fields.word(r.layout.CodeFile)), name: r.text(fields.word(r.layout.CodeName)),
		firstLine: fields.number(r.layout.CodeFirstLine), lineTable: r.memory.bytes(key.lines, bytesData, int(length)),
	}
	return r.codes[key]
}

// text reads a compact string, whose state has the bytes of a character in bits 2 to 4, and "is ASCII" in bit 6.
func (r *Reader) text(address uint64) string {
	fields := r.memory.object(address, objectLength, stringState)
	length, state := int(min(fields.word(objectLength), maxName)), fields.number(stringState)
	width, data := min(state>>2&7, 4), r.layout.CompactData
	if state>>6&1 != 0 {
		data = r.layout.ASCIIData
	}
	characters := make([]rune, 0, length)
	for raw := range slices.Chunk(r.memory.bytes(address, data, length*width), max(width, 1)) {
		var padded [4]byte
		copy(padded[:], raw)
		characters = append(characters, rune(binary.LittleEndian.Uint32(padded[:])))
	}
	return string(characters)
}

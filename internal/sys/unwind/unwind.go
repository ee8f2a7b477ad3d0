// Package unwind finds the callers in a copy of another process's stack, by the .eh_frame of its libraries.
package unwind

import (
	"runtime"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"whymem/internal/sys/procfs"
)

const (
	wordSize = 8
	// maxFrames is more than anyone reads.
	maxFrames = 64
	// arm64 may sign a return address in the bits above these.
	addressMask = 1<<48 - 1
)

// DWARF's numbers for the two registers that compilers base a frame on.
var numbers = map[string]struct{ sp, fp uint64 }{"amd64": {7, 6}, "arm64": {31, 29}}[runtime.GOARCH]

// Registers are the program counter, the stack pointer and the frame pointer.
type Registers struct{ PC, SP, FP uint64 }

// Frame is a return address, as an offset in a file.
type Frame struct {
	Library string
	Offset  uint64
}

// Unwinder keeps the libraries that it has met open.
type Unwinder struct {
	maps      procfs.Maps
	libraries map[string]*library
}

// New returns an unwinder for a process with these mappings.
func New(maps procfs.Maps) *Unwinder { return &Unwinder{maps, map[string]*library{}} }

// Close closes the libraries.
func (u *Unwinder) Close() {
	for _, library := range u.libraries {
		library.close()
	}
}

// Unwind returns the frames, innermost first, given the stack's words from SP upward. It stops at code that has no
// rules, such as a JIT's, and at the end of the words. It never guesses.
func (u *Unwinder) Unwind(at Registers, words []uint64) (frames []Frame) {
	copied := stack{at.SP, words}
	for ok := true; ok && len(frames) < maxFrames; {
		m := u.maps.Find(at.PC)
		if m == nil || !m.Executable || m.Inode == 0 {
			break
		}
		if u.libraries[m.Path] == nil {
			u.libraries[m.Path] = openLibrary(m.Path)
		}
		offset := at.PC - m.Start + m.Offset
		// A call may be a function's last instruction, so a return address is looked up one byte earlier.
		rules := u.libraries[m.Path].rulesAt(offset - uint64(min(len(frames), 1)))
		frames = append(frames, Frame{m.Path, offset})
		at, ok = copied.caller(at, rules)
	}
	return frames
}

type stack struct {
	start uint64
	words []uint64
}

func (s stack) word(address uint64) (uint64, bool) {
	if index := (address - s.start) / wordSize; index < uint64(len(s.words)) {
		return s.words[index], true
	}
	return 0, false
}

func (s stack) caller(at Registers, rules *frame.FrameContext) (caller Registers, ok bool) {
	if rules == nil || rules.CFA.Rule != frame.RuleCFA || rules.Regs[rules.RetAddrReg].Rule != frame.RuleOffset {
		return caller, false
	}
	base, ok := map[uint64]uint64{numbers.sp: at.SP, numbers.fp: at.FP}[rules.CFA.Reg]
	caller = Registers{SP: base + uint64(rules.CFA.Offset), FP: at.FP}
	if !ok || caller.SP <= at.SP {
		return caller, false
	}
	if saved := rules.Regs[numbers.fp]; saved.Rule == frame.RuleOffset {
		caller.FP, _ = s.word(caller.SP + uint64(saved.Offset))
	}
	caller.PC, ok = s.word(caller.SP + uint64(rules.Regs[rules.RetAddrReg].Offset))
	caller.PC &= addressMask
	return caller, ok
}

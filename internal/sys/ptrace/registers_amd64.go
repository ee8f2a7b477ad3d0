package ptrace

import (
	"debug/elf"
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// Machine and AuditArch name this architecture to ELF and to seccomp.
const (
	Machine   = elf.EM_X86_64
	AuditArch = unix.AUDIT_ARCH_X86_64
)

const (
	vectorSet = elf.NType(unix.NT_X86_XSTATE)
	// The frame has a ucontext, and then the x87 and SSE registers. The last 48 bytes of those would announce more.
	vectorsAt, vectorsUsed, frameSize = 320, 464, vectorsAt + 512
)

// The kernel's results for a call that it may restart.
const restartSys, restartNoHandler, restartBlock = -512, -514, -516

// Registers are a thread's general ones.
type Registers struct{ unix.PtraceRegs }

// SP is the stack pointer.
func (r *Registers) SP() uint64 { return r.Rsp }

func (r *Registers) syscall() uint64 { return r.Orig_rax }

// Argument is one of a system call's first three.
func (r *Registers) Argument(index int) uint64 { return [...]uint64{r.Rdi, r.Rsi, r.Rdx}[index] }

// Waiting returns the system call in which the thread was waiting, if it was.
func (r *Registers) Waiting(io.ReaderAt) (number uint64, isWaiting bool) {
	result := int64(r.Rax)
	return r.Orig_rax, int64(r.Orig_rax) >= 0 && (result == -int64(unix.EINTR) || result == restartSys || result == restartNoHandler || result == restartBlock)
}

func (r Registers) calling(function, argument uint64) Registers {
	const directionFlag = 0x400
	r.Rip, r.Rdi, r.Rsp, r.Orig_rax, r.Eflags = function, argument, argument-8, ^uint64(0), r.Eflags&^directionFlag
	return r
}

func (r Registers) signalFrame(at, mask uint64, vectors []byte) []byte {
	const syscallLength = 2
	if result := int64(r.Rax); int64(r.Orig_rax) >= 0 && result <= restartSys && result >= restartBlock {
		r.Rax, r.Rip = r.Orig_rax, r.Rip-syscallLength
	}
	context := [vectorsAt / 8]uint64{
		3: notAStack,
		5: r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rdi, r.Rsi, r.Rbp, r.Rbx, r.Rdx, r.Rax, r.Rcx, r.Rsp, r.Rip, r.Eflags,
		r.Cs | r.Ss<<48,
		28: at + vectorsAt,
		37: mask,
	}
	frame := make([]byte, frameSize)
	_, _ = binary.Encode(frame, binary.LittleEndian, context)
	copy(frame[vectorsAt:], vectors[:vectorsUsed])
	return frame
}

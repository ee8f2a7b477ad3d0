package ptrace

import (
	"debug/elf"
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// Machine and AuditArch name this architecture to ELF and to seccomp.
const (
	Machine   = elf.EM_AARCH64
	AuditArch = unix.AUDIT_ARCH_AARCH64
)

const (
	vectorSet = elf.NT_FPREGSET
	// The frame has a siginfo and a ucontext, which ends in 4 KiB of records. The first has the vector registers.
	stackFlagsAt, maskAt, registersAt, recordsAt, frameSize = 152, 168, 312, 592, recordsAt + 4096
	vectorsMagic, vectorsSize, vectorBytes                  = 0x46508001, 528, 512
)

// Registers are a thread's general ones.
type Registers struct{ unix.PtraceRegs }

// SP is the stack pointer.
func (r *Registers) SP() uint64 { return r.Sp }

func (r *Registers) syscall() uint64 { return r.Regs[8] }

// Argument is one of a system call's first three.
func (r *Registers) Argument(index int) uint64 { return r.Regs[index] }

// Waiting returns the system call in which the thread was waiting, if it was. The kernel has already stepped back to
// the instruction of a call that it will restart.
func (r *Registers) Waiting(memory io.ReaderAt) (number uint64, isWaiting bool) {
	const svc = 0xd4000001
	var code [2]uint32
	err := binary.Read(io.NewSectionReader(memory, int64(r.Pc)-4, 8), binary.LittleEndian, &code)
	return r.syscall(), err == nil && (code[1] == svc || code[0] == svc && int64(r.Regs[0]) == -int64(unix.EINTR))
}

func (r Registers) calling(function, argument uint64) Registers {
	const branchType = 3 << 10
	r.Pc, r.Regs[0], r.Sp, r.Pstate = function, argument, argument, r.Pstate&^branchType
	return r
}

func (r Registers) signalFrame(_, mask uint64, vectors []byte) []byte {
	frame, order := make([]byte, frameSize), binary.LittleEndian
	order.PutUint32(frame[stackFlagsAt:], notAStack)
	order.PutUint64(frame[maskAt:], mask)
	copy(frame[registersAt:], bytesOf(&r))
	order.PutUint64(frame[recordsAt:], vectorsSize<<32|vectorsMagic)
	copy(frame[recordsAt+8:], vectors[vectorBytes:vectorBytes+8]) // the status and control registers come first here
	copy(frame[recordsAt+16:], vectors[:vectorBytes])
	return frame
}

// Package ptrace stops one thread for a moment, has it call a function, and puts it back as it was.
//
// It sets no breakpoint, and before the call it leaves a signal frame on the thread's stack. So the thread comes to no
// harm if we are killed at any point.
package ptrace

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A thread that has not stopped by then is in the kernel, as on a slow disk, or is starved of CPU.
	stopPatience = time.Second
	// redZone is the part below the stack pointer that a function may use without saying so.
	redZone = 128
	// maxVectors is above the largest state of x86's vector and matrix registers.
	maxVectors = 32 << 10
	// The stops that are ours, as wait gives them.
	interrupted = unix.PTRACE_EVENT_STOP<<8 | int(unix.SIGTRAP)
	atSyscall   = 0x80 | int(unix.SIGTRAP)
)

// ErrBusy means that the thread did not stop, or stopped for a reason of its own. Another try may do.
var ErrBusy = errors.New("it could not be stopped")

// Thread is a stopped thread.
type Thread struct {
	Registers
	tid int
	// signal came while it was traced, and is passed on.
	signal int
}

// WhileStopped stops a thread, calls visit, and lets the thread go on.
func WhileStopped(tid int, visit func(*Thread) error) error {
	done := make(chan error)
	go func() {
		// The tracer is an OS thread that ends with this goroutine, which lets go even of a thread that never stopped.
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the first one would not end
			defer runtime.UnlockOSThread()
			done <- WhileStopped(tid, visit)
			return
		}
		done <- (&Thread{tid: tid}).trace(visit)
	}()
	return <-done
}

func (t *Thread) trace(visit func(*Thread) error) error {
	if err := t.command(unix.PTRACE_SEIZE, unix.PTRACE_O_TRACESYSGOOD); err != nil {
		return err
	}
	defer func() { _ = t.command(unix.PTRACE_DETACH, t.signal) }()
	if err := t.resume(unix.PTRACE_INTERRUPT, interrupted); err != nil {
		return err
	}
	if _, err := t.transfer(unix.PTRACE_GETREGSET, elf.NT_PRSTATUS, bytesOf(&t.Registers)); err != nil {
		return err
	}
	return visit(t)
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func (t *Thread) request(request int, address uintptr, data unsafe.Pointer) (int, error) {
	result, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), address, uintptr(data), 0, 0)
	if errno != 0 {
		return 0, fmt.Errorf("ptrace: %w", errno)
	}
	return int(result), nil
}

func (t *Thread) command(request, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), 0, uintptr(data), 0, 0); errno != 0 {
		return fmt.Errorf("ptrace: %w", errno)
	}
	return nil
}

// transfer reads or writes a set of registers, and returns the part of the buffer that they take.
func (t *Thread) transfer(request int, set elf.NType, buffer []byte) ([]byte, error) {
	vector := unix.Iovec{Base: &buffer[0], Len: uint64(len(buffer))}
	_, err := t.request(request, uintptr(set), unsafe.Pointer(&vector))
	return buffer[:vector.Len], err
}

func (t *Thread) setRegisters(registers Registers) error {
	_, err := t.transfer(unix.PTRACE_SETREGSET, elf.NT_PRSTATUS, bytesOf(&registers))
	return err
}

func (t *Thread) setMask(mask uint64) error {
	_, err := t.request(unix.PTRACE_SETSIGMASK, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
	return err
}

// resume makes a request, and waits for the stop that should follow.
func (t *Thread) resume(request, wanted int) error {
	const poll = 20 * time.Microsecond
	if err := t.command(request, 0); err != nil {
		return err
	}
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(t.tid, &status, unix.WALL|unix.WNOHANG, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return err
		case pid != t.tid:
			_ = unix.Nanosleep(new(unix.NsecToTimespec(poll.Nanoseconds())), nil)
		case int(status>>8) == wanted:
			return nil
		default:
			if status.Stopped() && status>>16 == 0 && int(status.StopSignal()) != atSyscall {
				t.signal = int(status.StopSignal())
			}
			return ErrBusy
		}
	}
	return ErrBusy
}

// Mask has a bit for each signal that the thread blocks.
func (t *Thread) Mask() (mask uint64, err error) {
	_, err = t.request(unix.PTRACE_GETSIGMASK, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
	return mask, err
}

// WriteCode writes to memory that is not writable.
func (t *Thread) WriteCode(address uint64, code []byte) error {
	_, err := unix.PtracePokeText(t.tid, uintptr(address), code)
	return err
}

// SeccompFilters needs CAP_SYS_ADMIN, in a process that has no filter itself.
func (t *Thread) SeccompFilters() (filters [][]unix.SockFilter, err error) {
	for {
		filter := make([]unix.SockFilter, unix.BPF_MAXINSNS)
		length, err := t.request(unix.PTRACE_SECCOMP_GET_FILTER, uintptr(len(filters)), unsafe.Pointer(&filter[0]))
		if errors.Is(err, syscall.ENOENT) {
			return filters, nil
		} else if err != nil {
			return nil, err
		}
		filters = append(filters, filter[:length])
	}
}

// Call runs a function with all signals blocked. Its argument is the address of the bytes that prepare returns, given
// where the signal frame is. It must end by calling sched_yield with its result, and then rt_sigreturn on that frame.
// hasBegun is false if the thread was left as it was.
func (t *Thread) Call(memory *os.File, function, end uint64, prepare func(frame uint64) []byte) (result uint64, hasBegun bool, err error) {
	mask, err := t.Mask()
	if err != nil {
		return 0, false, err
	}
	vectors, err := t.transfer(unix.PTRACE_GETREGSET, vectorSet, make([]byte, maxVectors))
	if err != nil {
		return 0, false, err
	}
	frameAt := (t.SP() - redZone - frameSize) &^ 63
	argument := prepare(frameAt)
	argumentAt := (frameAt - uint64(len(argument)) - 64) &^ 63
	if _, err := memory.WriteAt(t.signalFrame(frameAt, mask, vectors), int64(frameAt)); err != nil {
		return 0, false, ErrBusy
	}
	if _, err := memory.WriteAt(argument, int64(argumentAt)); err != nil {
		return 0, false, ErrBusy
	}
	if err := t.setRegisters(t.calling(function, argumentAt)); err != nil {
		return 0, false, err
	}
	// From here on any failure lets the thread go, and it returns through the frame.
	err = t.setMask(^uint64(0))
	var now Registers
	for err == nil && (now.PC() < function || now.PC() > end || now.syscall() != unix.SYS_SCHED_YIELD) {
		if err = t.resume(unix.PTRACE_SYSCALL, atSyscall); err == nil {
			_, err = t.transfer(unix.PTRACE_GETREGSET, elf.NT_PRSTATUS, bytesOf(&now))
		}
		if now.syscall() == unix.SYS_RT_SIGRETURN {
			err = ErrBusy
		}
	}
	if err == nil {
		err = t.restore(mask, vectors)
	}
	return now.Argument(0), true, err
}

// restore stops the thread in the kernel's code for signals, which then restarts its system call as it would have.
func (t *Thread) restore(mask uint64, vectors []byte) error {
	if err := t.command(unix.PTRACE_INTERRUPT, 0); err != nil {
		return err
	}
	if err := t.resume(unix.PTRACE_CONT, interrupted); err != nil {
		return err
	}
	if _, err := t.transfer(unix.PTRACE_SETREGSET, vectorSet, vectors); err != nil {
		return err
	}
	if err := t.setMask(mask); err != nil {
		return err
	}
	return t.setRegisters(t.Registers)
}

// notAStack is a flag that sigaltstack refuses, so that rt_sigreturn leaves the thread's alternate stack alone.
const notAStack = 0x7fff

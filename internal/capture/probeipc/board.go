package probeipc

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// slot and board mirror probe/src/core/job_control.h, which documents each field.
type slot struct{ renewed, bytes uint64 }

type board struct {
	token, mappedBound        uint64
	reliefs, futex, slotsUsed uint32
	_                         uint32
	slots                     [2040]slot
}

// Board is how whymem speaks to all processes of a job at once, those that it has not seen yet included. It is a
// System V segment, which the kernel frees when whymem and the job have both ended.
type Board struct {
	id     int
	token  uint64
	shared *board
}

// NewBoard makes a board. Where the kernel refuses a segment nobody hears it, and only Variable has any effect.
func NewBoard() *Board {
	unheard := &Board{shared: &board{}}
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, int(unsafe.Sizeof(board{})), unix.IPC_CREAT|0o600)
	if err != nil {
		return unheard
	}
	memory, err := unix.SysvShmAttach(id, 0, 0)
	_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // Linux lets others attach until the last has left
	if err != nil {
		return unheard
	}
	b := &Board{id: id, token: rand.Uint64() | 1, shared: (*board)(unsafe.Pointer(unsafe.SliceData(memory)))}
	b.shared.token = b.token
	return b
}

// Variable is the entry of the environment that leads a process to the board. One that cannot reach it keeps to
// the bound that is set now.
func (b *Board) Variable() string {
	return fmt.Sprintf("WHYMEM_BOARD=%d:%d:%d", b.id, b.token, atomic.LoadUint64(&b.shared.mappedBound))
}

// RequestRelief asks every process for one collection and one trim.
func (b *Board) RequestRelief() {
	atomic.AddUint32(&b.shared.reliefs, 1)
	b.ring()
}

// BoundMapped sets the bound on the job's resident pages of mapped data files; 0 lifts it.
func (b *Board) BoundMapped(bytes int64) {
	bound := uint64(max(bytes, 0))
	if was := atomic.SwapUint64(&b.shared.mappedBound, bound); bound != 0 && (was == 0 || bound < was) {
		b.ring()
	}
}

func (b *Board) ring() {
	const futexWake = 1
	atomic.AddUint32(&b.shared.futex, 1)
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.shared.futex)), futexWake, math.MaxInt32)
}

// Package nvml reads NVIDIA's management library, which creates no CUDA context. The library runs in a child process,
// the bridge, whose source is in bridge.
package nvml

//go:generate bridge/build.sh

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/sys/clock"
	"whymem/internal/sys/install"
	"whymem/probe"
)

// exitPatience is enough for a killed bridge to be reaped, unless it is stuck in the driver.
const exitPatience = 50 * time.Millisecond

// native is the byte order of the driver's structs.
var native = binary.NativeEndian

// request mirrors the struct in bridge.c.
type request struct {
	Function              [64]byte
	Arguments             [4]uint64
	Pointers, OnlyLooksUp uint16
	Size                  uint32
}

// bridge is one run of the program. After a failure every call returns broken.
type bridge struct {
	process  *os.Process
	channel  *os.File
	exited   <-chan struct{}
	patience time.Duration
	forget   func() bool
	failure  error
}

// startBridge starts a bridge that dies with the calling thread, and whose calls fail once ctx has ended.
func startBridge(ctx context.Context, options Options) (*bridge, error) {
	path, err := install.Program("whymem-nvml-", program)
	if err != nil {
		return nil, fmt.Errorf("no safe place for the program that reads NVML: %w", err)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "bridge"), os.NewFile(uintptr(ends[1]), "bridge")
	defer theirs.Close()
	command := exec.Command(path)
	command.Env, command.ExtraFiles = withoutProbe(options.Environment), []*os.File{theirs}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	exited, err := options.Start(command)
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("the program that reads NVML, which needs glibc, did not start: %w", err)
	}
	b := &bridge{process: command.Process, channel: ours, exited: exited}
	b.forget = context.AfterFunc(ctx, b.hangUp)
	return b, nil
}

// withoutProbe matters under another whymem. Other preloads stay, since some that share out GPUs work through NVML.
func withoutProbe(environment []string) []string {
	kept := []string{}
	for _, entry := range environment {
		if preloads, ok := strings.CutPrefix(entry, "LD_PRELOAD="); ok {
			others := slices.DeleteFunc(strings.Fields(strings.ReplaceAll(preloads, ":", " ")), probe.IsProbe)
			entry = "LD_PRELOAD=" + strings.Join(others, ":")
		}
		kept = append(kept, entry)
	}
	return kept
}

// hangUp ends a call in progress. Killing would not, if the bridge is stuck in the kernel.
func (b *bridge) hangUp() {
	if raw, err := b.channel.SyscallConn(); err == nil {
		_ = raw.Control(func(socket uintptr) { _ = unix.Shutdown(int(socket), unix.SHUT_RDWR) })
	}
}

func (b *bridge) close() {
	b.forget()
	_ = b.process.Kill()
	_ = b.channel.Close()
	select {
	case <-b.exited:
	case <-time.After(exitPatience):
	}
}

// cpuTime is what the bridge and the calling thread have used.
func (b *bridge) cpuTime() time.Duration { return clock.ProcessCPU(b.process.Pid) + clock.ThreadCPU() }

// has reports whether the library exports a function.
func (b *bridge) has(function string) bool {
	return b.exchange(function, request{OnlyLooksUp: 1}, nil) == success
}

// call calls a function. An argument is an int, a uint64, or a []byte to which the function gets a pointer.
func (b *bridge) call(function string, arguments ...any) status {
	const alignment = 8
	var r request
	var memory []byte
	for i, argument := range arguments {
		switch value := argument.(type) {
		case int:
			r.Arguments[i] = uint64(value)
		case uint64:
			r.Arguments[i] = value
		case []byte:
			r.Arguments[i], r.Pointers = uint64(len(memory)), r.Pointers|1<<i
			memory = append(append(memory, value...), make([]byte, -len(value)&(alignment-1))...)
		}
	}
	result := b.exchange(function, r, memory)
	for i, argument := range arguments {
		if buffer, ok := argument.([]byte); ok {
			copy(buffer, memory[r.Arguments[i]:])
		}
	}
	return result
}

func (b *bridge) exchange(function string, r request, memory []byte) status {
	if b.failure != nil {
		return broken
	}
	copy(r.Function[:len(r.Function)-1], function)
	r.Size = uint32(len(memory))
	message, _ := binary.Append(nil, native, r) // fails only for types of no fixed size
	message = append(message, memory...)
	const statusSize = 8
	reply := message[:statusSize+len(memory)]

	watchdog := time.AfterFunc(b.patience, b.hangUp)
	_, err := b.channel.Write(message)
	if err == nil {
		_, err = io.ReadFull(b.channel, reply)
	}
	switch {
	case !watchdog.Stop():
		b.failure = fmt.Errorf("the driver hung in %s", function)
	case err != nil:
		b.failure = fmt.Errorf("the driver's library crashed, or was killed, in %s", function)
	default:
		copy(memory, reply[statusSize:])
		return status(native.Uint32(reply))
	}
	return broken
}

package session

import (
	"fmt"
	"io"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/inject"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/procfs"
)

// Target is a running process that can be watched from outside.
type Target struct {
	*procfs.Process
	proc        *procfs.FS
	stat        procfs.Stat
	owner       procfs.Owner
	environment []string
	// Recording is that of the whymem run which the process is under, or "".
	Recording string
	// injector is nil while whymem only looks.
	injector *inject.Injector
	maxPause time.Duration
}

// ParsePID reports whether some text is a PID.
func ParsePID(text string) (int, bool) {
	pid, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	return int(pid), err == nil && pid > 0
}

// FindTarget opens a process, or says why it cannot be watched. For a whymem run it gives the job.
func FindTarget(pid int) (*Target, error) {
	proc := procfs.New("/proc")
	if err := proc.CheckOwn(); err != nil {
		return nil, err
	}
	t := &Target{Process: proc.Process(pid), proc: proc}
	var err error
	t.stat, err = t.Stat()
	if err == nil {
		t.owner, err = t.Owner()
	}
	switch {
	case err != nil && exists(pid):
		return nil, fmt.Errorf("process %d is another user's, and this /proc hides those; try as that user or as root", pid)
	case err != nil:
		return nil, fmt.Errorf("there is no process %d here; it may have ended, or be on another host or outside this container", pid)
	case t.owner.Group == os.Getpid():
		return nil, fmt.Errorf("%d is this whymem itself; give the job's PID", pid)
	case t.owner.Group != pid:
		return nil, fmt.Errorf("%d is a thread of process %d, and threads share their memory; give %[2]d", pid, t.owner.Group)
	case t.stat.OfKernel:
		return nil, fmt.Errorf("%s is a kernel thread, which has no memory of its own", t)
	case t.stat.Ended:
		return nil, fmt.Errorf("%s has ended and holds no memory: it is a zombie until its parent, %d, collects it", t, t.stat.Parent)
	}
	path, header := recordingAbove(proc, pid)
	if header.Recorder.PID == pid && header.Job.PID != 0 && header.Job.PID != pid {
		t.Close()
		return FindTarget(header.Job.PID)
	}
	t.Recording, t.environment = path, t.Environment()
	return t, nil
}

// exists asks the kernel, which knows of processes that a /proc with hidepid leaves out.
func exists(pid int) bool {
	_, err := unix.Getsid(pid)
	return err == nil
}

func (t *Target) String() string { return fmt.Sprintf("process %d (%s)", t.PID, t.owner.Program) }

func (t *Target) whyHidden() string {
	if t.owner.UID == os.Geteuid() {
		return "the process is setuid, privileged or not dumpable"
	}
	name := "uid " + strconv.Itoa(t.owner.UID)
	if account, err := user.LookupId(strconv.Itoa(t.owner.UID)); err == nil {
		name = account.Username
	}
	return "the process is another user's (" + name + ")"
}

func (t *Target) getenv(name string) string {
	for _, entry := range t.environment {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (t *Target) header(group *cgroup.Group) record.Header {
	command := t.Command()
	if len(command) == 0 {
		command = []string{t.owner.Program}
	}
	header := newHeader(command, t.getenv, group)
	header.Folder, header.Environment = t.Folder(), scrub.Environment(t.environment)
	if t.injector == nil {
		header.NoProbe = "it was already running"
	}
	header.Attached = &record.Attachment{Age: math.Round(100*t.stat.Age()) / 100, Hidden: t.IsHidden(), Injected: t.injector != nil}
	// A container has a /dev/shm of its own.
	if shm := (unix.Statfs_t{}); !header.Attached.Hidden {
		header.Limits = slices.DeleteFunc(header.Limits, func(l limit.Limit) bool { return l.Kind == limit.SharedMemory })
		if unix.Statfs(t.SharedMemory(), &shm) == nil && shm.Type == unix.TMPFS_MAGIC && shm.Blocks > 0 {
			size := int64(shm.Blocks) * shm.Bsize
			header.Limits = append(header.Limits, limit.Limit{Kind: limit.SharedMemory, Bytes: size, Counts: limit.TmpfsFiles})
		}
	}
	return header
}

// gpuEnvironment has the target's choice of GPUs, and the rest of ours: the target must not pick a library that we load.
func (t *Target) gpuEnvironment() []string {
	choosesGPUs := func(entry string) bool {
		return strings.HasPrefix(entry, "CUDA_VISIBLE_DEVICES=") || strings.HasPrefix(entry, "CUDA_DEVICE_ORDER=")
	}
	theirs := slices.DeleteFunc(slices.Clone(t.environment), func(entry string) bool { return !choosesGPUs(entry) })
	return append(slices.DeleteFunc(os.Environ(), choosesGPUs), theirs...)
}

// recordingAbove finds the recording of the nearest whymem run that a process is, or descends from.
func recordingAbove(proc *procfs.FS, pid int) (path string, header record.Header) {
	// PIDs that are used again while we walk could lead in a circle.
	for seen := map[int]bool{}; pid != 0 && !seen[pid] && path == ""; {
		seen[pid] = true
		ancestor := proc.Process(pid)
		stat, _ := ancestor.Stat()
		if owner, _ := ancestor.Owner(); strings.HasPrefix(owner.Program, "whymem") || ancestor.RunsOurProgram() {
			path, header = recordingOf(ancestor, record.Identity{PID: pid, Started: stat.Started})
		}
		ancestor.Close()
		pid = stat.Parent
	}
	return path, header
}

func recordingOf(recorder *procfs.Process, who record.Identity) (string, record.Header) {
	for _, open := range recorder.WritableFiles(func(path string) bool { return strings.HasPrefix(path, "/") }) {
		info, err := os.Stat(open.Link)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		// In a container it has another PID, but the same start.
		header := peekHeader(open.Link)
		if header.Recorder.Started != who.Started || header.Format == 0 || header.Attached != nil {
			continue
		}
		if named, err := os.Stat(open.Target); err == nil && os.SameFile(info, named) {
			return open.Target, header
		}
		return open.Link, header
	}
	return "", record.Header{}
}

func peekHeader(path string) record.Header {
	const firstFrames = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return record.Header{}
	}
	defer file.Close()
	start, err := record.Read(io.LimitReader(file, firstFrames))
	if err != nil {
		return record.Header{}
	}
	return start.Header
}

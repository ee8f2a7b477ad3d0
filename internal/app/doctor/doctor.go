// Package doctor tries each thing that whymem relies on, and says what is lost where one is missing.
package doctor

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"whymem/internal/analysis/rules"
	"whymem/internal/capture/probeipc"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/limits"
	"whymem/internal/sys/procfs"
	"whymem/probe"
)

// Outcome is how well something works.
type Outcome string

// The outcomes.
const (
	Works   Outcome = "ok"
	Partly  Outcome = "partly"
	Missing Outcome = "no"
)

// Check is one thing that was tried.
type Check struct {
	Outcome         Outcome
	Subject, Detail string
}

// pythonTimeout allows for an interpreter on a slow network file system.
const pythonTimeout = 30 * time.Second

// Examine tries the kernel, the limits, and the probe in a real interpreter.
func Examine(python string) []Check {
	proc := procfs.New("/proc")
	defer proc.Close()
	if err := proc.CheckOwn(); err != nil {
		return []Check{{Missing, "/proc", "nothing can be recorded: " + err.Error()}}
	}
	checks := append(append(kernel(proc), limitChecks(proc)...), gpu(proc))
	path, err := probe.Install()
	if err != nil {
		return append(checks, Check{Missing, "probe", err.Error()})
	}
	return append(append(checks, Check{Works, "probe", path}), interpreter(proc, python, path)...)
}

func either(works bool, subject, gives string, otherwise Outcome, lost string) Check {
	if works {
		return Check{Works, subject, gives}
	}
	return Check{otherwise, subject, lost}
}

func kernel(proc *procfs.FS) []Check {
	readable, exclusive := proc.PagemapSupport()
	pagemap := either(exclusive, "pagemap", "tells resident pages from untouched ones", Partly,
		"before Linux 4.2 a page that was only read counts as resident")
	if !readable {
		pagemap = Check{Missing, "pagemap", "unreadable, as under gVisor: mapped files get no names, and sites are rough"}
	}
	rollup, _ := os.ReadFile("/proc/self/smaps_rollup")
	return []Check{pagemap, either(strings.Contains(string(rollup), "Pss_Anon"), "smaps_rollup",
		"measures the copies of forked workers", Partly, "before Linux 5.3 forked workers are measured by smaps, half as often")}
}

func limitChecks(proc *procfs.FS) []Check {
	group, err := cgroup.Open("/", os.Getpid())
	found, countsKills := Check{Missing, "cgroup", fmt.Sprintf("%v; a container's limit would go unseen", err)}, proc.OOMKills() >= 0
	if err == nil {
		found = Check{Works, "cgroup", fmt.Sprintf("version %d, at %s", group.Version, group.Path)}
		reading, err := group.Read()
		countsKills = countsKills || (err == nil && reading.OOMKills >= 0)
	}
	var phrases []string
	for _, applied := range limits.Discover("/", os.Getenv, group) {
		phrases = append(phrases, applied.Phrase())
	}
	return []Check{
		found, either(len(phrases) > 0, "limits", strings.Join(phrases, ", "), Missing, "none found, so no time left can be given"),
		either(countsKills, "OOM kills", "counted by the kernel", Partly, "before Linux 4.13 they are inferred from a SIGKILL near the limit"),
	}
}

func interpreter(proc *procfs.FS, python, probePath string) []Check {
	problem := func(format string, arguments ...any) []Check {
		return []Check{{Missing, "Python", fmt.Sprintf(format, arguments...)}}
	}
	listener, err := probeipc.Listen()
	if err != nil {
		return problem("%v", err)
	}
	defer listener.Close()
	deadline, cancel := context.WithTimeout(context.Background(), pythonTimeout)
	defer cancel()
	child := exec.CommandContext(deadline, python, "-c", "import os, sys; print(os.getpid()); sys.stdout.flush(); sys.stdin.read()")
	child.Env = probe.Environment(os.Environ(), probePath, listener.Name)
	input, _ := child.StdinPipe() // these fail only once the child has started
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		return problem("cannot run %s; name an interpreter with --python", python)
	}
	defer func() { _, _ = input.Close(), child.Wait() }()
	var pid int
	if _, err := fmt.Fscan(bufio.NewReader(output), &pid); err != nil {
		return problem("%s did not start as a Python does", python)
	}
	checks := problem("the probe did not enter %s, which may be static or older than 3.7: its jobs get no Python lines", python)
	for _, arrived := range listener.Accept() {
		if arrived.Refresh() == nil && arrived.PID == pid && arrived.Python() != "" {
			checks = describe(proc, arrived)
		}
		arrived.Close()
	}
	return checks
}

func describe(proc *procfs.FS, of *probeipc.Table) []Check {
	process := proc.Process(of.PID)
	defer process.Close()
	version := "Python " + of.Python()
	return []Check{
		either(of.Header.Flags&probeipc.HasStacks != 0, "Python lines", version, Missing, version+" has frames that the agent cannot read; a build with the GIL works"),
		either(of.Header.Flags&probeipc.HasCensus != 0, "heap census", "names holders and finds garbage", Missing,
			rules.WhyNoCensusOn(of.Python(), of.Header.Flags&probeipc.HasStacks != 0)+"; the kind of live memory will be a guess"),
		either(process.ReadMemory(make([]byte, 1), of.Header.Image), "pymalloc", "its free blocks can be counted", Partly, "kernel.yama.ptrace_scope forbids reading it, so its slack is estimated from samples"),
	}
}

package rig

import (
	_ "embed" // for the node's script
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"whymem/test/harness"
)

//go:embed slurm.sh
var slurmScript string

// Slurm's authentication is off, so its daemons get a network of their own. They end with the PID namespace.
const slurmNamespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC |
	syscall.CLONE_NEWNS

// exitNodeDown is how slurm.sh says that it never came to the command.
const exitNodeDown = 99

// Slurm is a cluster of one node, with 8 CPUs, 4000 MiB and python3. Each second it adds up the RSS of a step's
// tasks, and kills a step that is over its allocation (OverMemoryKill).
type Slurm struct {
	// Folder is the node's /work, as this machine sees it.
	Folder string
	// Gather is one more of JobAcctGatherParams: "NoShared" or "UsePss".
	Gather string
	// Nodes is 1 unless it is changed. All run on one host; each component of a heterogeneous job needs its own.
	Nodes int

	t    testing.TB
	root string
}

// NewSlurm prepares a node with these files in /work, or skips the test where there can be none.
func NewSlurm(t testing.TB, files ...string) *Slurm {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("the Slurm rig needs root")
	}
	if output, err := isolated("mount", "--make-rprivate", "/").CombinedOutput(); err != nil {
		t.Skipf("the Slurm rig needs namespaces and mounts of its own, which this machine refuses: %v %s", err, output)
	}
	s := &Slurm{Nodes: 1, t: t, root: prepare(t, "slurm"), Folder: harness.DiskDir(t)}
	furnish(t, s.Folder, harness.Binary, files)
	return s
}

// Run starts the daemons, runs a shell script such as "srun --mem=200 whymem run -- job", and stops them.
// Only /work is kept from one call to the next.
func (s *Slurm) Run(script string) harness.Result {
	s.t.Helper()
	command := isolated("sh", "-c", slurmScript, "slurm.sh", s.root, s.Folder, s.Gather, strconv.Itoa(s.Nodes), script)
	result := harness.Start(s.t, command).Wait()
	if result.Code == exitNodeDown {
		s.t.Fatalf("the Slurm node did not come up:\n%s", result.Stderr)
	}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("%s: status %d\n%s%s", script, result.Code, result.Stdout, result.Stderr)
		}
	})
	return result
}

func isolated(program string, arguments ...string) *exec.Cmd {
	command := exec.Command(program, arguments...)
	command.Env = []string{"PATH=/usr/bin:/usr/sbin:/bin:/sbin"}
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: slurmNamespaces, Pdeathsig: syscall.SIGKILL}
	return command
}

package fix

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/launch"
	"whymem/internal/sys/procfs"
)

const (
	// grace is how long a process has to clean up after TERM. A trial's results are not wanted, so it is short.
	grace = 5 * time.Second
	// killTimeout allows for freeing a large process, and for a slow file system.
	killTimeout = time.Minute
	// recorderLag lets a recorder write the end of a job that was killed.
	recorderLag  = 2 * time.Second
	pollInterval = 50 * time.Millisecond
)

// identity tells a process from a later one with its PID.
type identity struct {
	pid     int
	started uint64
}

// tree is the descendants of this process that trials have started.
type tree struct {
	proc *procfs.FS
	// inherited are those that we had before any trial, such as the tee of a shell's > >(tee log).
	inherited map[identity]bool
}

func newTree() (*tree, error) {
	t := &tree{proc: procfs.New("/proc"), inherited: map[identity]bool{}}
	if err := t.proc.CheckOwn(); err != nil {
		return nil, err
	}
	// If a sandbox refuses, what outlives a trial goes to init and out of our sight.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	for id := range t.descendants(os.Getpid(), 0) {
		t.inherited[id] = true
	}
	return t, nil
}

// descendants are the processes below root, without the process spared and those below it.
func (t *tree) descendants(root, spared int) map[identity]procfs.Stat {
	pids, _ := t.proc.PIDs()
	stats, children := map[int]procfs.Stat{}, map[int][]int{}
	for _, pid := range pids {
		process := t.proc.Process(pid)
		if stat, err := process.Stat(); err == nil {
			stats[pid], children[stat.Parent] = stat, append(children[stat.Parent], pid)
		}
		process.Close()
	}
	members := map[identity]procfs.Stat{}
	for queue := children[root]; len(queue) > 0; queue = queue[1:] {
		if id := (identity{queue[0], stats[queue[0]].Started}); !t.inherited[id] && id.pid != spared {
			members[id], queue = stats[id.pid], append(queue, children[id.pid]...)
		}
	}
	return members
}

// end sends TERM to each process, and KILL to what is left after the grace or a signal on killNow. The process recorder
// gets no TERM, which it would pass on to a job that has one already; it ends when its job does.
func (t *tree) end(recorder int, killNow <-chan os.Signal) error {
	return t.endAll(recorder, 0, killNow)
}

// endBeside is end for all but a recorder and its job, which run on.
func (t *tree) endBeside(recorder int) error { return t.endAll(0, recorder, nil) }

func (t *tree) endAll(recorder, spared int, killNow <-chan os.Signal) error {
	signaled, killAt := map[identity]bool{}, time.Now().Add(grace)
	for {
		members := t.descendants(os.Getpid(), spared)
		if len(members) == 0 {
			return nil
		}
		for id, stat := range members {
			switch {
			case stat.Ended && !launch.IsHelper(id.pid):
				_, _ = syscall.Wait4(id.pid, nil, syscall.WNOHANG, nil) // an error only says that it is not yet ours
			case time.Since(killAt) > killTimeout:
				return fmt.Errorf("process %d is left of a trial and cannot be ended, so further trials would not be fair", id.pid)
			case id.pid == recorder && time.Since(killAt) < recorderLag:
			case time.Now().After(killAt):
				_ = syscall.Kill(id.pid, syscall.SIGKILL)
			case !signaled[id]:
				signaled[id] = true
				_ = syscall.Kill(id.pid, syscall.SIGTERM)
			}
		}
		select {
		case <-killNow:
			killAt = time.Now()
		case <-time.After(pollInterval):
		}
	}
}

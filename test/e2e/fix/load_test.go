package fix_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/trial"
	"whymem/internal/scrub"
	"whymem/test/harness"
)

// awaitService is a shell line that ends once testdata/service.py has listened.
const awaitService = "until test -e port; do sleep 0.02; done"

func service(t *testing.T, habits ...string) []string {
	return append([]string{harness.Python(t), harness.Testdata("service.py")}, habits...)
}

func client(t *testing.T, arguments ...string) string {
	return scrub.ShellLine(append([]string{harness.Python(t), harness.Testdata("client.py")}, arguments...))
}

func TestFindsTheRemedyForAService(t *testing.T) {
	const clientMiB = 500
	flags := []string{"--json", "--runs=1", "--load", "API_TOKEN=hunter2hunter2 " + client(t, "150", fmt.Sprint(clientMiB))}
	fix := start(t, flags, service(t, "cycles"))
	printed := fix.Wait()
	result := decode(t, printed)
	if !slices.Contains(result.Best, "gc") || len(result.Warnings) > 0 || strings.Contains(printed.Stdout, "hunter2") {
		t.Fatalf("%s", printed.Stdout)
	}
	untreated, best := result.Trials[0], row(t, result, strings.Join(result.Best, ","))
	if untreated.PeakBytes > clientMiB*harness.MiB || best.PeakBytes > untreated.PeakBytes/2 || best.TimeRatio == nil {
		t.Errorf("untreated %+v, best %+v", untreated, best)
	}
	run := untreated.Runs[0]
	r := harness.Report(t, filepath.Join(fix.Dir, run.Recording))
	if run.End != trial.Finished || run.Seconds > run.Load.Seconds+0.01 || run.Load.Seconds >= r.Job.DurationSeconds || r.Job.Load.FromSeconds == 0 {
		t.Errorf("the time is not the load's: %+v, %+v, in %+v", run, run.Load, r.Job)
	}
	harness.WantText(t, harness.Whymem(t, fix.Dir, "report", run.Recording).Stdout, "whymem fix stopped the service", "next: whymem fix --load ")
}

func TestTheLoadWaitsForASlowService(t *testing.T) {
	for name, c := range map[string]struct {
		flags    []string
		habit    string
		attempts int
		says     string
	}{
		"it refuses at first": {[]string{"--load", client(t, "1")}, "warming", 3, "(the reply was 'not yet'); trying again"},
		"with --ready":        {[]string{"--load", client(t, "1"), "--ready", client(t, "1")}, "warming", 1, "peak"},
		"the load misses it":  {[]string{"--load", "touch begun; " + awaitService, "--ready-timeout=1s"}, "late", 1, "starting again"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			printed := start(t, append(c.flags, "--json"), service(t, c.habit)).Wait()
			if run := decode(t, printed).Trials[0].Runs[0]; run.End != trial.Finished || run.Load.Attempts != c.attempts {
				t.Errorf("%+v, %+v", run, run.Load)
			}
			harness.WantText(t, printed.Stderr, c.says)
		})
	}
}

func TestAServiceThatCannotBeLoaded(t *testing.T) {
	for name, c := range map[string]struct{ flags, job, says []string }{
		"the load never succeeds": {
			[]string{"--load", awaitService + "; echo no such route; exit 22", "--ready-timeout=1s"}, service(t),
			[]string{"the load failed with exit status 22", "listened on 127.0.0.1:", "check the load's URL", "   no such route\n"},
		},
		"the load is not found": {[]string{"--load=no-such-client"}, service(t), []string{"exit status 127", "no-such-client"}},
		"it is never ready": {
			[]string{"--load=true", "--ready=echo still loading; false", "--ready-timeout=0.5s"}, service(t),
			[]string{"--ready failed", "   still loading\n", "--ready-timeout"},
		},
		"it does not start": {
			[]string{"--load=true", "--ready=false"}, []string{"sh", "-c", "echo no config; exit 4"},
			[]string{"the service ended before the load began: exit status 4", "   no config\n"},
		},
		"it dies": {
			[]string{"--load", awaitService + "; " + client(t, "1") + "; sleep 600"}, service(t, "crash"),
			[]string{"the service ended during the load: exit status 3", "   the model is gone\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			printed := start(t, c.flags, c.job).Wait()
			if harness.WantText(t, printed.Stdout, c.says...); printed.Code != 1 || strings.Contains(printed.Stderr, "run 2") {
				t.Errorf("%+v", printed)
			}
		})
	}
}

// startWithChildren runs a service and an endless load that each have a child, and returns those.
func startWithChildren(t *testing.T, flags ...string) (*harness.Process, []int) {
	flags = append(flags, "--load=sleep 600 & echo $! > client; wait", "--ready=test -s worker")
	fix := start(t, flags, []string{"sh", "-c", "sleep 600 & echo $! > worker; wait"})
	return fix, []int{awaitPID(t, filepath.Join(fix.Dir, "worker")), awaitPID(t, filepath.Join(fix.Dir, "client"))}
}

func wantGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is left", pid)
		}
	}
}

func TestForEndsTheLoadAndThenTheService(t *testing.T) {
	fix, children := startWithChildren(t, "--json", "--for=1s")
	if run := decode(t, fix.Wait()).Trials[0].Runs[0]; run.End != trial.CutShort || run.Load.Seconds < 1 {
		t.Errorf("%+v, %+v", run, run.Load)
	}
	wantGone(t, children)
}

func TestASignalEndsTheServiceAndItsLoad(t *testing.T) {
	for signal, sign := range map[syscall.Signal]int{syscall.SIGINT: -1, syscall.SIGTERM: 1} {
		fix, children := startWithChildren(t)
		harness.Must(t, syscall.Kill(sign*fix.Process.Pid, signal))
		if printed := fix.Wait(); printed.Signal != signal || !strings.Contains(printed.Stdout, "interrupted") {
			t.Errorf("%+v", printed)
		}
		wantGone(t, children)
	}
}

func TestWaitsForAPortThatCannotBeReusedYet(t *testing.T) {
	job := service(t, "no-reuse")
	fix := start(t, []string{"--load", client(t, "1"), variant("again", job)}, job)
	harness.WaitFor(t, "the wait for the port", func() bool { return strings.Contains(fix.Said(), "is still in use") })
	harness.Must(t, fix.Process.Signal(syscall.SIGINT))
	if printed := fix.Wait(); printed.Signal != syscall.SIGINT || strings.Contains(printed.Stdout, "fails") {
		t.Errorf("%+v", printed)
	}
}

func TestAJobThatExitsWellOnCtrlCWasStillStopped(t *testing.T) {
	const server = "import signal, sys, time; signal.signal(2, lambda *_: sys.exit(0)); print('up', flush=True); time.sleep(600)"
	run := harness.Start(t, harness.Command(t.TempDir(), "run", "-o", "job.wm", "--", harness.Python(t), "-c", server))
	run.Await("up")
	harness.Must(t, syscall.Kill(run.Process.Pid, syscall.SIGINT))
	printed := run.Wait()
	if r := harness.Report(t, filepath.Join(run.Dir, "job.wm")); printed.Code != 0 || !r.Job.WasStopped {
		t.Errorf("%+v, %+v", printed, r.Job)
	}
}

package inject_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestALeakAndWhatWasThereBefore(t *testing.T) {
	t.Parallel()
	for _, python := range pythons(t) {
		t.Run(filepath.Base(python), func(t *testing.T) {
			t.Parallel()
			job := harness.StartHeld(t, exec.Command(python, harness.Testdata("jobs.py"), "leak"))
			r := inject(t, job.PIDs[0]).awaitHolders(1)
			wantFinding(t, r, "python-retained", "jobs.py", "# leaks", "kept -> list")
			// 200,000 strings of about 270 bytes.
			if held := r.Earlier.Holdings; len(r.Findings) != 1 || len(held) == 0 || !strings.HasPrefix(held[0].Path, "catalogue -> dict") ||
				held[0].Bytes < 35*harness.MiB || held[0].Bytes > 70*harness.MiB {
				t.Errorf("got %d findings, and before that %+v", len(r.Findings), r.Earlier)
			}
			wantUnharmed(t, job)
		})
	}
}

func TestCaseAGraphThatWasThereBefore(t *testing.T) {
	job := harness.StartHeld(t, exec.Command(harness.CasesPython(t), harness.Testdata("jobs.py"), "graph"))
	held := inject(t, job.PIDs[0]).awaitHolders(1).Earlier.Holdings
	at := slices.IndexFunc(held, func(holding report.Holding) bool { return holding.Path == "total -> Tensor" })
	if at < 0 || held[at].Bytes < 90*harness.MiB || held[at].Bytes > 110*harness.MiB {
		t.Errorf("got %+v, want 100 MiB in total", held)
	}
	wantUnharmed(t, job)
}

func TestAFullCacheIsNoLeak(t *testing.T) {
	t.Parallel()
	job := start(t, "cache")
	r := inject(t, job.PIDs[0]).await("11 s", func(r *record.Recording) bool { return r.Samples[len(r.Samples)-1].Time > 11 }).leave()
	if r.Verdict != report.Healthy {
		t.Errorf("%s: %+v", r.Headline, r.Findings)
	}
}

func TestLaterLibrariesAndChildrenAreEnteredToo(t *testing.T) {
	t.Parallel()
	job := start(t, "later", harness.Compile(t, harness.Testdata("lose.c"), "-shared", "-fPIC"))
	v := inject(t, job.PIDs[0]).awaitProbe()
	_, _ = job.Input.Write([]byte{'.'})
	r := v.awaitHolders(2)
	wantFinding(t, r, "native-retained", "jobs.py", "# is lost", "lose")
	wantFinding(t, r, "python-retained", "jobs.py", "# leaks", "kept -> list")
	wantUnharmed(t, job)
}

func TestServices(t *testing.T) {
	t.Parallel()
	for server, arguments := range map[string]string{
		"uvicorn":  "--fd 3 --lifespan off --no-access-log service:asgi",
		"gunicorn": "--bind fd://3 --workers 2 --no-control-socket service:wsgi",
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			harness.Must(t, err)
			defer listener.Close()
			socket, err := listener.File()
			harness.Must(t, err)
			defer socket.Close()
			command := exec.Command(harness.Service(t, server), strings.Fields(arguments)...)
			command.Dir, command.ExtraFiles, command.Env = harness.Testdata(""), []*os.File{socket}, append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
			service, served, done := harness.Start(t, command), make(chan struct{}, 1), make(chan error, 1)
			go func() { done <- load(listener.Addr(), served) }()
			<-served
			wantFinding(t, inject(t, fmt.Sprint(service.Process.Pid)).awaitHolders(1), "python-retained", "service.py", "# leaks", "replies")
			select {
			case err := <-done:
				t.Errorf("a request failed: %v\n%s", err, service.Said())
			default:
			}
		})
	}
}

// load sends requests until one fails.
func load(address net.Addr, served chan struct{}) error {
	defer close(served)
	for range time.Tick(10 * time.Millisecond) {
		response, err := http.Get("http://" + address.String())
		if err != nil {
			return err
		}
		response.Body.Close()
		select {
		case served <- struct{}{}:
		default:
		}
	}
	return nil
}

func TestAContainerIsReachedFromTheHost(t *testing.T) {
	t.Parallel()
	// Only its /var/tmp can hold a library, and the host does not see that.
	const setUp = "mount -t tmpfs none /var/tmp && mount --bind /tmp /tmp && mount -o remount,bind,ro /tmp && mount -t proc none /proc"
	command := harness.Unshared(t, syscall.CLONE_NEWPID|syscall.CLONE_NEWNET, setUp, "/")
	command.Args = append(command.Args[:len(command.Args)-1], harness.Python(t), harness.Testdata("jobs.py"), "joined")
	job := harness.StartHeld(t, command)
	pid := fmt.Sprint(job.Process.Process.Pid)
	wantFinding(t, inject(t, pid).awaitHolders(1), "python-retained", "jobs.py", "# leaks", "kept -> list")
	if left, err := os.ReadDir("/proc/" + pid + "/root/var/tmp"); err != nil || len(left) > 0 || !strings.Contains(mapsOf(pid), "/var/tmp/whymem-") {
		t.Errorf("its /var/tmp has %v: %v", left, err)
	}
	wantUnharmed(t, job)
}

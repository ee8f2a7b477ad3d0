package serve_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

// pageBytes is what shop.py renders for each request.
const pageBytes = 256 << 10

// serve sends so many requests to two workers, and then ends gunicorn as Kubernetes would: by a TERM to whymem.
func serve(t *testing.T, route string, requests int, flags ...string) *report.Report {
	t.Helper()
	folder, address := t.TempDir(), freeAddress(t)
	arguments := []string{
		"run", "-o", "job.wm", "--", harness.Service(t, "gunicorn"), "--no-control-socket", "--bind", address, "--workers", "2",
		"--pythonpath", harness.Testdata(""), "shop",
	}
	command := harness.Command(folder, append(arguments, flags...)...)
	command.Env = append(command.Env, "PYTHONDONTWRITEBYTECODE=1")
	server := harness.Start(t, command)
	harness.WaitFor(t, "gunicorn", func() bool { return get("http://"+address) != "" })
	pace := time.NewTicker(8 * time.Millisecond)
	defer pace.Stop()
	for i := range requests {
		if <-pace.C; get(fmt.Sprintf("http://%s/%s/%d", address, route, i)) == "" {
			t.Fatalf("request %d failed", i)
		}
	}
	_ = server.Process.Signal(syscall.SIGTERM)
	result := server.Wait()
	if result.Code != 0 {
		t.Fatalf("gunicorn did not end well: %+v", result)
	}
	t.Log(result.Stderr)
	return harness.Report(t, filepath.Join(folder, "job.wm"))
}

func renderingLine(t *testing.T) string {
	return fmt.Sprint("shop.py:", harness.LineOf(t, harness.Testdata("shop.py"), "os.urandom"))
}

func TestGunicornWithALeakingHandler(t *testing.T) {
	t.Parallel()
	const requests = 900
	finding := harness.Finding(t, serve(t, "leak", requests), "python-retained")
	if len(finding.Sites) == 0 || finding.Sites[0].String() != renderingLine(t) {
		t.Errorf("the sites are %v", finding.Sites)
	}
	harness.WantText(t, strings.Join(finding.Holders, "\n"), "shop.RENDERED")
	if share := float64(finding.Bytes) / (requests * pageBytes); share < 0.7 || share > 1.15 {
		t.Errorf("the finding has %.2f of what leaked", share)
	}
}

func TestGunicornWhoseRecycledWorkersHideALeak(t *testing.T) {
	t.Parallel()
	r := serve(t, "leak", 1900, "--max-requests", "220", "--max-requests-jitter", "40")
	if r.Verdict != report.Healthy {
		t.Errorf("the verdict is %s", r.Verdict)
	}
	harness.WantText(t, strings.Join(r.Notes, "\n"), "only their being replaced keeps the job level", renderingLine(t))
}

func TestGunicornThatRecyclesHealthyWorkers(t *testing.T) {
	t.Parallel()
	r := serve(t, "page", 700, "--max-requests", "100")
	if r.Verdict != report.Healthy || strings.Contains(strings.Join(r.Notes, "\n"), "replaced") {
		t.Errorf("the verdict is %s, with the notes %q", r.Verdict, r.Notes)
	}
}

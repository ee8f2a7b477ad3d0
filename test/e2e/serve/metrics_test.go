package serve_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"whymem/test/harness"
)

var rules = filepath.Join(harness.Root(), "examples", "alerts.yml")

func promtool(t *testing.T, input string, arguments ...string) {
	t.Helper()
	command := exec.Command(harness.Service(t, "promtool"), arguments...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %q: %v\n%s\n%s", arguments, err, output, input)
	}
}

func awaitPage(t *testing.T, address, part string) (page string) {
	t.Helper()
	harness.WaitFor(t, part, func() bool {
		page = get("http://" + address + "/metrics")
		return strings.Contains(page, part)
	})
	return page
}

// sum adds up a metric's samples.
func sum(page, name string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		total += value
	}
	return total
}

func TestPrometheusScrapesALeakAndAlerts(t *testing.T) {
	folder, address, web := t.TempDir(), freeAddress(t), freeAddress(t)
	harness.Write(t, folder, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: leak, static_configs: [{targets: [%q]}]}]`, rules, address))
	prometheus := exec.Command(harness.Service(t, "prometheus"), "--web.listen-address", web)
	prometheus.Dir = folder
	harness.Start(t, prometheus)
	source, _ := os.ReadFile(harness.Testdata("leak.py"))
	script := harness.Write(t, folder, "a\"b\\c\nd\xff.py", string(source))
	command := harness.Command(folder, "run", "--metrics", address, "--", harness.Python(t), script)
	command.Env = append(command.Env, "SLURM_MEM_PER_NODE=600") // near enough for a forecast in the first seconds
	job := harness.StartHeld(t, command)

	for query, part := range map[string]string{
		`whymem_finding_info{cause="python-retained"}`:   "KEPT",
		`whymem_finding_info{site=~"a\"b.*c.*d.*:\\d+"}`: `"job":"leak"`,
		`ALERTS{alertname="JobMemoryProblem"}`:           "python-retained",
	} {
		harness.WaitFor(t, query, func() bool {
			return strings.Contains(get("http://"+web+"/api/v1/query?query="+url.QueryEscape(query)), part)
		})
	}
	page := awaitPage(t, address, "whymem_limit_left_seconds{")
	t.Log(page)
	promtool(t, page, "check", "metrics")
	harness.WantText(t, page, `whymem_verdict{verdict="problem"} 1`, "whymem_processes 1")
	total := sum(page, "whymem_memory_bytes")
	if accounts := sum(page, "whymem_account_bytes"); total < 32*harness.MiB || math.Abs(accounts-total) > 100 {
		t.Errorf("the accounts add up to %.0f, and the total is %.0f", accounts, total)
	}
	if resident := sum(page, "whymem_summed_rss_bytes"); resident < 0.8*total {
		t.Errorf("summed RSS is %.0f of %.0f", resident, total)
	}
	if _ = job.Input.Close(); job.Wait().Code != 0 {
		t.Error("the job failed")
	}
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	promtool(t, "", "check", "rules", rules)
	promtool(t, "", "test", "rules", harness.Testdata("alerts_test.yml"))
}

func TestMetricsOfAGPU(t *testing.T) {
	address := freeAddress(t)
	code := "import sys\nfrom fake_gpu import *\nhold(cuda(1), 1 << 30, busy=True)\nprint('ready', flush=True)\nsys.stdin.read()"
	harness.StartHeld(t, harness.FakeNVML(t, harness.GPUs(2)).Command(t.TempDir(), "run", "--metrics", address, "--", harness.Python(t), "-c", code))
	page := awaitPage(t, address, `whymem_gpu_memory_bytes{gpu="gpu1"} 1073741824`)
	harness.WantText(t, page, `whymem_gpu_capacity_bytes{gpu="gpu1"}`, `whymem_gpu_used_bytes{gpu="gpu1"}`)
	promtool(t, page, "check", "metrics")
}

func TestAttachServesMetricsWhateverOtherClientsDo(t *testing.T) {
	address := freeAddress(t)
	pid := harness.StartHeld(t, exec.Command("sh", "-c", "echo ready $$; read line")).PIDs[0]
	harness.Start(t, harness.Command(t.TempDir(), "attach", "--metrics", address, pid))
	awaitPage(t, address, "whymem_memory_bytes")
	for request, status := range map[string]string{
		"": "", "hello\n\n": "400", "POST /metrics HTTP/1.1\r\n\r\n": "405", "GET /other HTTP/1.0\r\n\r\n": "404",
		"HEAD /metrics?a=b HTTP/1.1\r\nHost: a\r\n\r\n": "200",
	} {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		if _, _ = io.WriteString(connection, request); request == "" {
			continue // it stays open and silent
		}
		if answer, _ := io.ReadAll(connection); !bytes.HasPrefix(answer, []byte("HTTP/1.1 "+status)) || bytes.Contains(answer, []byte("# HELP")) {
			t.Errorf("%q gives %q", request, answer)
		}
	}
	awaitPage(t, address, "whymem_memory_bytes")
}

func TestMetricsAreOnLoopbackAndNotTheJobs(t *testing.T) {
	for _, given := range []string{"0", ":0"} {
		result := harness.Whymem(t, t.TempDir(), "run", "--no-probe", "--metrics", given, "--", "ls", "-l", "/proc/self/fd")
		harness.WantText(t, result.Stderr, "serving metrics at http://127.0.0.1:")
		if result.Code != 0 || strings.Contains(result.Stdout, "socket:") {
			t.Errorf("the job has a socket, or failed: %+v", result)
		}
	}
}

func TestAnAddressThatCannotBeHadStopsTheStart(t *testing.T) {
	_, taken := listen(t)
	for _, c := range []struct{ address, rank, says string }{
		{fmt.Sprint(taken), "", "the port is in use"},
		{fmt.Sprint(taken - 3), "3", fmt.Sprintf("127.0.0.1:%d (%d plus the local rank): the port is in use", taken, taken-3)},
		{"65535", "1", "a lower port"},
		{"70000", "", "up to 65535"},
		{"localhost", "", "a host and a port"},
		{"", "", "a host and a port"},
	} {
		folder := t.TempDir()
		command := harness.Command(folder, "run", "--metrics", c.address, "--", "touch", "ran")
		command.Env = append(command.Env, "SLURM_LOCALID="+c.rank)
		result := harness.Start(t, command).Wait()
		harness.WantText(t, result.Stderr, c.says)
		if left, _ := os.ReadDir(folder); result.Code != 125 || len(left) > 0 {
			t.Errorf("%q gives status %d, and leaves %v", c.address, result.Code, left)
		}
	}
}

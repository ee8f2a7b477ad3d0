// Package notebook_test runs a real ipykernel under whymem, driven by jupyter_client.
package notebook_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"whymem/test/harness"
)

// patience bounds a whole session. Only a failing test waits for it.
const patience = 2 * time.Minute

func TestMain(m *testing.M) { harness.Main(m) }

var environment = sync.OnceValues(func() ([]byte, error) {
	command := exec.Command(filepath.Join(harness.Root(), "scripts", "cache.py"), "notebook")
	command.Stderr = os.Stderr
	return command.Output()
})

// python has ipykernel and jupyter_client, and not whymem's package.
func python(t *testing.T) string {
	t.Helper()
	folder, err := environment()
	if err != nil {
		t.Fatalf("this needs ipykernel, which `scripts/cache.py notebook` did not install: %v", err)
	}
	return filepath.Join(strings.TrimSpace(string(folder)), "bin", "python")
}

// user has a home of their own, with a notebook's folder in it.
type user struct {
	*testing.T
	home string
}

func newUser(t *testing.T) user {
	u := user{t, t.TempDir()}
	if err := os.Mkdir(u.path("work"), 0o755); err != nil {
		t.Fatal(err)
	}
	return u
}

func (u user) path(below string) string { return filepath.Join(u.home, below) }

func (u user) environ() []string {
	return append(harness.Command("").Env, "HOME="+u.home, "IPYTHONDIR="+u.path("ipython"),
		"JUPYTER_DATA_DIR=", "JUPYTER_PATH=", "XDG_DATA_HOME=", "XDG_STATE_HOME=", "JPY_SESSION_NAME=")
}

func (u user) whymem(arguments ...string) harness.Result {
	command := harness.Command(u.path("work"), arguments...)
	command.Env = u.environ()
	return harness.Start(u.T, command).Wait()
}

func (u user) install(flags ...string) {
	u.Helper()
	if result := u.whymem(append([]string{"kernel", "install", "--python", python(u.T)}, flags...)...); result.Code != 0 {
		u.Fatalf("install: %+v", result)
	}
}

func (u user) recordings() []string {
	return harness.Recordings(u.path(".local/state/whymem/kernels"))
}

// session is a frontend with one kernel.
type session struct {
	*testing.T
	orders  io.Writer
	replies *bufio.Reader
}

type reply struct{ Stdout, Stderr, Text, HTML, Error string }

func (u user) open(kernel string, environ ...string) *session {
	script, _ := filepath.Abs("testdata/frontend.py")
	command := exec.Command(python(u.T), script, kernel)
	var log bytes.Buffer
	command.Dir, command.Env, command.Stderr, command.WaitDelay = u.path("work"), append(u.environ(), environ...), &log, 10*time.Second
	orders, _ := command.StdinPipe()
	replies, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		u.Fatal(err)
	}
	watchdog := time.AfterFunc(patience, func() { _ = command.Process.Kill() })
	u.Cleanup(func() {
		orders.Close()
		_ = command.Wait() // one test crashes it
		if watchdog.Stop(); u.Failed() {
			u.Logf("the server's log:\n%s", &log)
		}
	})
	return &session{u.T, orders, bufio.NewReader(replies)}
}

func (s *session) order(fields map[string]string) (got reply) {
	s.Helper()
	_ = json.NewEncoder(s.orders).Encode(fields) // the reading fails too
	if line, err := s.replies.ReadBytes('\n'); err != nil || json.Unmarshal(line, &got) != nil {
		s.Fatalf("no reply to %v: %q, %v", fields, line, err)
	}
	return got
}

func (s *session) do(what string) { s.Helper(); s.order(map[string]string{"do": what}) }

// fail runs a cell that must end in an error of this name, or "died".
func (s *session) fail(name, code string) reply {
	s.Helper()
	got := s.order(map[string]string{"do": "run", "code": code})
	if got.Error != name {
		s.Fatalf("%s\nended with %q, want %q: %+v", code, got.Error, name, got)
	}
	return got
}

func (s *session) run(code string) reply { s.Helper(); return s.fail("", code) }

func (s *session) pid() int {
	pid, _ := strconv.Atoi(s.run("__import__('os').getpid()").Text)
	return pid
}

func want(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match of %q in:\n%s", pattern, text)
		}
	}
}

func wantNo(t *testing.T, text, pattern string) {
	t.Helper()
	if regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("a match of %q in:\n%s", pattern, text)
	}
}

package top_test

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"whymem/test/harness"
)

// terminal is a whymem on a pseudo-terminal of its own.
type terminal struct {
	t           *testing.T
	command     *exec.Cmd
	master, tty *os.File
	before      unix.Termios
	ended       chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

func open(t *testing.T, command *exec.Cmd, width, height uint16) *terminal {
	t.Helper()
	master, tty, err := pty.Open()
	if err != nil {
		t.Skip("no pseudo-terminal here:", err)
	}
	term := &terminal{t: t, command: command, master: master, tty: tty, ended: make(chan struct{})}
	term.resize(width, height)
	term.before = term.modes()
	command.Stdin, command.Stdout, command.Stderr = tty, tty, tty
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	command.Env = append([]string{"TERM=xterm"}, command.Env...)
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = master.WriteTo(term) }()
	go func() { _ = command.Wait(); close(term.ended) }()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-term.ended
		tty.Close()
		master.Close()
	})
	return term
}

func (term *terminal) Write(text []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.output.Write(text)
}

func (term *terminal) written() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.output.String()
}

func (term *terminal) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(term.tty.Fd()), unix.TCGETS)
	if err != nil {
		term.t.Fatal(err)
	}
	return *modes
}

func (term *terminal) resize(width, height uint16) {
	if err := pty.Setsize(term.tty, &pty.Winsize{Cols: width, Rows: height}); err != nil {
		term.t.Fatal(err)
	}
}

var (
	colour  = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	drawing = regexp.MustCompile(`\x1b\[(\d+);1H\x1b\[K([^\x1b]*)`)
)

// screen is the lines drawn since the screen was last cleared.
func (term *terminal) screen() (lines []string) {
	text := colour.ReplaceAllString(term.written(), "")
	for _, match := range drawing.FindAllStringSubmatch(text[max(strings.LastIndex(text, "\x1b[2J"), 0):], -1) {
		number, _ := strconv.Atoi(match[1])
		lines = append(lines, make([]string, max(number-len(lines), 0))...)
		lines[number-1] = match[2]
	}
	return lines
}

// await waits for a screen that shows all the parts.
func (term *terminal) await(parts ...string) (lines []string) {
	term.t.Helper()
	defer func() {
		if term.t.Failed() {
			term.t.Logf("the screen:\n%s", strings.Join(lines, "\n"))
		}
	}()
	harness.WaitFor(term.t, "a screen with "+strings.Join(parts, ", "), func() bool {
		lines = term.screen()
		return len(missing(strings.Join(lines, "\n"), parts...)) == 0
	})
	return lines
}

// awaitExit checks that whymem ends well and leaves the terminal as it was, and returns what it printed after that.
func (term *terminal) awaitExit(lastWords string) (after string) {
	term.t.Helper()
	harness.WaitFor(term.t, "top to end and to leave its screen", func() bool {
		select {
		case <-term.ended:
			var hasLeft bool
			_, after, hasLeft = strings.Cut(term.written(), "\x1b[?7h\x1b[?25h\x1b[?1049l")
			return hasLeft && strings.Contains(after, lastWords)
		default:
			return false
		}
	})
	if state := term.command.ProcessState; !state.Success() || term.modes() != term.before {
		term.t.Errorf("%v, with modes %+v; want 0, with %+v", state, term.modes(), term.before)
	}
	return after
}

package top

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping; and back. Nothing is ever asked of the terminal.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	clearScreen = "\x1b[H\x1b[2J"
	replaceLine = "\x1b[%d;1H\x1b[K%s"

	controlC, controlD, controlL, controlZ, controlBackslash = 0x03, 0x04, 0x0c, 0x1a, 0x1c
)

// screen is a terminal that top has taken over. Its input is raw, so that Ctrl-C cannot reach a job that shares our
// process group.
type screen struct {
	in, out *os.File
	// keys is nil if the input is no terminal, and is closed if that goes away.
	keys    chan byte
	signals chan os.Signal
	before  *term.State
	// shown is nil when the screen may hold anything.
	shown []string
}

func openScreen(in, out *os.File) *screen {
	s := &screen{in: in, out: out, signals: make(chan os.Signal, 4)}
	signal.Notify(s.signals, unix.SIGWINCH, unix.SIGCONT, unix.SIGQUIT)
	s.enter()
	if s.before != nil {
		s.keys = make(chan byte)
		go s.readKeys()
	}
	return s
}

func (s *screen) readKeys() {
	defer close(s.keys)
	for key := make([]byte, 1); ; s.keys <- key[0] {
		if _, err := s.in.Read(key); err != nil {
			return
		}
	}
}

func (s *screen) enter() {
	s.before, _ = term.MakeRaw(int(s.in.Fd())) // without keys, signals still end it
	s.shown = nil
	fmt.Fprint(s.out, enterScreen)
}

func (s *screen) leave() {
	fmt.Fprint(s.out, leaveScreen)
	if s.before != nil {
		_ = term.Restore(int(s.in.Fd()), s.before) // fails only if the terminal is gone
	}
}

func (s *screen) close() {
	s.leave()
	signal.Stop(s.signals)
}

// press acts on a key, and reports whether to go on.
func (s *screen) press(key byte) bool {
	switch key {
	case 'q', 'Q', controlC, controlD, controlBackslash:
		return false
	case controlL:
		s.shown = nil
	case controlZ:
		s.leave()
		// A signal to this very thread stops us before the call returns.
		runtime.LockOSThread()
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGTSTP)
		runtime.UnlockOSThread()
		s.enter()
	}
	return true
}

// handle acts on a signal, and reports whether to go on.
func (s *screen) handle(received os.Signal) bool {
	s.shown = nil
	if received == unix.SIGCONT && s.before != nil {
		_, _ = term.MakeRaw(int(s.in.Fd())) // a shell resets the terminal of a job that stops
	}
	return received != unix.SIGQUIT
}

// draw writes only the lines that have changed, in one piece.
func (s *screen) draw(lines []string) error {
	var out strings.Builder
	if s.shown == nil {
		out.WriteString(clearScreen)
	}
	for at := range max(len(lines), len(s.shown)) {
		switch {
		case at >= len(lines):
			fmt.Fprintf(&out, replaceLine, at+1, "")
		case at >= len(s.shown) || lines[at] != s.shown[at]:
			fmt.Fprintf(&out, replaceLine, at+1, lines[at])
		}
	}
	s.shown = lines
	_, err := s.out.WriteString(out.String())
	return err
}

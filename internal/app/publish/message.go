package publish

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/text"
)

const (
	// longestMessage is all that the kubelet reads. It is also at most a page, which a write changes whole or not at all.
	longestMessage = 4096
	// stampPrefix begins every message of ours, and nextPrefix its last line.
	stampPrefix, nextPrefix = "whymem at ", "next: "
)

// Message keeps the verdict in a container's termination message file.
type Message struct {
	file      *os.File
	recording string
	verdict   string
	// written is what we last wrote, and covered how much of the run that told of.
	written string
	covered float64
	// isCeded is set once the job has used the file itself.
	isCeded bool
}

// OpenMessage opens a file that exists. It is written in place, since in a pod it is a mount of its own.
func OpenMessage(path string) (*Message, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, errors.New("it is not a regular file")
	}
	return &Message{file: file}, nil
}

// Follow names the recording that the message sends its reader to.
func (m *Message) Follow(recording string) { m.recording = recording }

// Show writes the verdict, unless the file is the job's or another whymem's.
func (m *Message) Show(state State) error {
	if m.isCeded {
		return nil
	}
	if state.IsFresh {
		m.verdict = text.Verdict(lastWords(state), m.recording, text.Style{})
	} else if state.Duration() == m.covered {
		return nil
	}
	message := fitted(stamp(state) + "\n" + m.verdict)
	// Kubernetes can show the end of a failed job's log instead, but only if the file is empty.
	if code := state.Report.Job.ExitCode; code != nil && *code != 0 && state.Report.Verdict != report.Problem {
		message = ""
	}
	m.covered = state.Duration()
	if err := m.replace(message); err != nil {
		return fmt.Errorf("cannot keep the verdict in the termination message: %w", err)
	}
	return nil
}

// Abandon leaves the last message, which says how old it is.
func (m *Message) Abandon() {}

// lastWords is the verdict for someone who reads it after a kill, as whoever reads a running job's message does.
func lastWords(state State) *report.Report {
	if state.IsUrgent && !state.IsComplete() {
		if killed := load.Report(state.Recording, diagnose.Liveness{}); killed.Job.OutOfMemory {
			return killed
		}
	}
	return state.Report
}

func stamp(state State) string {
	line := stampPrefix + state.Header.Started.Add(time.Duration(state.Duration()*float64(time.Second))).UTC().Format(time.RFC3339)
	if state.IsComplete() {
		return line + ", when the job ended"
	}
	line += ", " + units.Duration(state.Duration()) + " into the run"
	if nearest, used := fullestLimit(state.Recording); nearest != nil {
		line += fmt.Sprintf(", with %s of %s in use", units.Bytes(used), nearest.Phrase())
	}
	return line + "; what came later is not known here"
}

// fitted shortens the longest lines, since the kubelet would drop the first ones.
func fitted(message string) string {
	lines := strings.Split(message, "\n")
	for width := longestMessage / 4; len(message) > longestMessage; width -= width/8 + 1 {
		for i, line := range lines {
			lines[i] = scrub.Clip(line, width)
		}
		message = strings.Join(lines, "\n")
	}
	return message
}

func (m *Message) replace(message string) error {
	// Of several whymems in one container, the first has the file until it ends.
	if errors.Is(unix.Flock(int(m.file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return nil
	}
	found, err := io.ReadAll(io.NewSectionReader(m.file, 0, longestMessage+1))
	if err != nil {
		return err
	}
	// A file that has been emptied is the job's too: it has opened it, and will write.
	if m.isCeded = string(found) != m.written && (m.written != "" || !isOurs(string(found))); m.isCeded {
		return nil
	}
	// The padding hides the end of a longer message, should we be killed before it is cut off.
	if _, err := m.file.WriteAt([]byte(message+strings.Repeat(" ", max(len(found)-len(message), 0))), 0); err != nil {
		return err
	}
	if m.written = message; len(found) <= len(message) {
		return nil
	}
	return m.file.Truncate(int64(len(message)))
}

// isOurs recognises the message of an earlier whymem in this container, if nobody has added to it.
func isOurs(message string) bool {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	return len(message) <= longestMessage && strings.HasPrefix(message, stampPrefix) && strings.HasPrefix(lines[len(lines)-1], nextPrefix)
}

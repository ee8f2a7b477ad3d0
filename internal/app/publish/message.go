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
	// maxMessageBytes is all that the kubelet reads. It is also at most a page, which a write changes whole or not at all.
	maxMessageBytes = 4096
	// firstPrefix begins every message of ours, and nextPrefix its last line.
	firstPrefix, nextPrefix = "whymem at ", "next: "
)

// Message keeps the verdict in a container's termination message file.
type Message struct {
	file      *os.File
	recording string
	verdict   string
	// written is what we last wrote, and covered how many seconds of the run that covered.
	written string
	covered float64
	// isUsedByJob is set once the job has used the file itself.
	isUsedByJob bool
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
	if m.isUsedByJob {
		return nil
	}
	if state.IsFresh {
		m.verdict = text.Verdict(verdictIfKilled(state), m.recording, text.Style{})
	} else if state.Duration() == m.covered {
		return nil
	}
	message := clipToFit(firstLine(state) + "\n" + m.verdict)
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

// verdictIfKilled diagnoses a job near its limit as if it had just been killed, since the message is read only after that.
func verdictIfKilled(state State) *report.Report {
	if state.IsUrgent && !state.IsComplete() {
		if killed := load.Report(state.Recording, diagnose.Liveness{}); killed.Job.OutOfMemory {
			return killed
		}
	}
	return state.Report
}

func firstLine(state State) string {
	line := firstPrefix + state.Header.Started.Add(time.Duration(state.Duration()*float64(time.Second))).UTC().Format(time.RFC3339)
	if state.IsComplete() {
		return line + ", when the job ended"
	}
	line += ", " + units.Duration(state.Duration()) + " into the run"
	if nearest, used := fullestLimit(state.Recording); nearest != nil {
		line += fmt.Sprintf(", with %s of %s in use", units.Bytes(used), nearest.Phrase())
	}
	return line + "; what came later is not known here"
}

// clipToFit shortens the longest lines, since the kubelet would drop the first ones.
func clipToFit(message string) string {
	lines := strings.Split(message, "\n")
	for width := maxMessageBytes / 4; len(message) > maxMessageBytes; width -= width/8 + 1 {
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
	found, err := io.ReadAll(io.NewSectionReader(m.file, 0, maxMessageBytes+1))
	if err != nil {
		return err
	}
	// A file that has been emptied is the job's too: it has opened it, and will write.
	m.isUsedByJob = string(found) != m.written && (m.written != "" || !isOurs(string(found)))
	if m.isUsedByJob {
		return nil
	}
	// The padding hides the end of a longer message, should we be killed before it is cut off.
	if _, err := m.file.WriteAt([]byte(message+strings.Repeat(" ", max(len(found)-len(message), 0))), 0); err != nil {
		return err
	}
	m.written = message
	if len(found) <= len(message) {
		return nil
	}
	return m.file.Truncate(int64(len(message)))
}

// isOurs recognises the message of an earlier whymem in this container, if nobody has added to it.
func isOurs(message string) bool {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	return len(message) <= maxMessageBytes && strings.HasPrefix(message, firstPrefix) && strings.HasPrefix(lines[len(lines)-1], nextPrefix)
}

package session

import (
	"errors"
	"io"
	"sync"
	"time"

	"whymem/internal/units"
)

const (
	// writeWait is how long a write may hold up the collector. Within it, whoever reads the file next finds the frame.
	writeWait = time.Second
	// A network file system is often away for a second or two, which is not worth a line in the job's log.
	notableHang = 5 * time.Second
	// maxBuffered is about a day of a recording.
	maxBuffered = 8 * units.MiB
)

// diskWriter writes a recording, and holds it in memory while the disk does not answer.
type diskWriter struct {
	out      io.Writer
	say      func(string, ...any)
	tellOnce sync.Once

	mu      sync.Mutex
	held    []byte
	emptied chan struct{} // nil unless a write is under way
	failure error
}

func newDiskWriter(out io.Writer, say func(string, ...any)) *diskWriter {
	return &diskWriter{out: out, say: say}
}

// Write may return the failure of an earlier frame.
func (w *diskWriter) Write(frame []byte) (int, error) {
	emptied, err := w.hold(frame)
	if err != nil {
		return 0, err
	}
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(writeWait):
		}
	}
	_, err = w.state()
	return len(frame), err
}

// Drain waits until all is written, however long that takes.
func (w *diskWriter) Drain() error {
	if emptied, _ := w.state(); emptied != nil {
		<-emptied
	}
	_, err := w.state()
	return err
}

func (w *diskWriter) state() (emptied <-chan struct{}, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.emptied, w.failure
}

// hold returns what to wait for, or nil if the disk is behind already.
func (w *diskWriter) hold(frame []byte) (emptied <-chan struct{}, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.failure != nil:
		return nil, w.failure
	case len(w.held) > maxBuffered:
		return nil, errors.New("its disk does not answer")
	case w.emptied == nil:
		w.emptied = make(chan struct{})
		emptied = w.emptied
		go w.empty()
	}
	w.held = append(w.held, frame...)
	return emptied, nil
}

func (w *diskWriter) empty() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.held) > 0 && w.failure == nil {
		frames := w.held
		w.held = nil
		w.mu.Unlock()
		err := w.write(frames)
		w.mu.Lock()
		w.failure = err
	}
	close(w.emptied)
	w.emptied = nil
}

func (w *diskWriter) write(frames []byte) error {
	defer time.AfterFunc(notableHang, func() {
		w.tellOnce.Do(func() { w.say("the recording's disk does not answer; it waits in memory, and the job is unaffected") })
	}).Stop()
	_, err := w.out.Write(frames)
	return err
}

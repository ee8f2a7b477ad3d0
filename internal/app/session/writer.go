package session

import (
	"errors"
	"io"
	"sync"
	"time"

	"whymem/internal/units"
)

const (
	// writeWait is how long a write may buffer up the collector. Within it, whoever reads the file next finds the frame.
	writeWait = time.Second
	// A network file system is often away for a second or two, which is not worth a line in the job's log.
	warnAfter = 5 * time.Second
	// maxBuffered is about a day of a recording.
	maxBuffered = 8 * units.MiB
)

// diskWriter writes a recording, and holds it in memory while the disk does not answer.
type diskWriter struct {
	out      io.Writer
	say      func(string, ...any)
	warnOnce sync.Once

	mu       sync.Mutex
	buffered []byte
	flushed  chan struct{} // nil unless a write is under way
	failure  error
}

func newDiskWriter(out io.Writer, say func(string, ...any)) *diskWriter {
	return &diskWriter{out: out, say: say}
}

// Write may return the failure of an earlier frame.
func (w *diskWriter) Write(frame []byte) (int, error) {
	flushed, err := w.buffer(frame)
	if err != nil {
		return 0, err
	}
	if flushed != nil {
		select {
		case <-flushed:
		case <-time.After(writeWait):
		}
	}
	_, err = w.state()
	return len(frame), err
}

// Drain waits until all is written, however long that takes.
func (w *diskWriter) Drain() error {
	if flushed, _ := w.state(); flushed != nil {
		<-flushed
	}
	_, err := w.state()
	return err
}

func (w *diskWriter) state() (flushed <-chan struct{}, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flushed, w.failure
}

// buffer returns what to wait for, or nil if the disk is behind already.
func (w *diskWriter) buffer(frame []byte) (flushed <-chan struct{}, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.failure != nil:
		return nil, w.failure
	case len(w.buffered) > maxBuffered:
		return nil, errors.New("its disk does not answer")
	case w.flushed == nil:
		w.flushed = make(chan struct{})
		flushed = w.flushed
		go w.flush()
	}
	w.buffered = append(w.buffered, frame...)
	return flushed, nil
}

func (w *diskWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.buffered) > 0 && w.failure == nil {
		frames := w.buffered
		w.buffered = nil
		w.mu.Unlock()
		err := w.write(frames)
		w.mu.Lock()
		w.failure = err
	}
	close(w.flushed)
	w.flushed = nil
}

func (w *diskWriter) write(frames []byte) error {
	defer time.AfterFunc(warnAfter, func() {
		w.warnOnce.Do(func() { w.say("the recording's disk does not answer; it waits in memory, and the job is unaffected") })
	}).Stop()
	_, err := w.out.Write(frames)
	return err
}

package cli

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
	// mostHeld is about a day of a recording.
	mostHeld = 8 * units.MiB
)

// backlog writes a recording, and holds it in memory while the disk does not answer.
type backlog struct {
	out      io.Writer
	tellOnce sync.Once

	mu      sync.Mutex
	held    []byte
	emptied chan struct{} // nil unless a write is under way
	failure error
}

func newBacklog(out io.Writer) *backlog { return &backlog{out: out} }

// Write may return the failure of an earlier frame.
func (b *backlog) Write(frame []byte) (int, error) {
	emptied, err := b.hold(frame)
	if err != nil {
		return 0, err
	}
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(writeWait):
		}
	}
	_, err = b.state()
	return len(frame), err
}

// Drain waits until all is written, however long that takes.
func (b *backlog) Drain() error {
	if emptied, _ := b.state(); emptied != nil {
		<-emptied
	}
	_, err := b.state()
	return err
}

func (b *backlog) state() (emptied <-chan struct{}, failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.emptied, b.failure
}

// hold returns what to wait for, or nil if the disk is behind already.
func (b *backlog) hold(frame []byte) (emptied <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.failure != nil:
		return nil, b.failure
	case len(b.held) > mostHeld:
		return nil, errors.New("its disk does not answer")
	case b.emptied == nil:
		b.emptied = make(chan struct{})
		emptied = b.emptied
		go b.empty()
	}
	b.held = append(b.held, frame...)
	return emptied, nil
}

func (b *backlog) empty() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.held) > 0 && b.failure == nil {
		frames := b.held
		b.held = nil
		b.mu.Unlock()
		err := b.write(frames)
		b.mu.Lock()
		b.failure = err
	}
	close(b.emptied)
	b.emptied = nil
}

func (b *backlog) write(frames []byte) error {
	defer time.AfterFunc(notableHang, func() {
		b.tellOnce.Do(func() { say("the recording's disk does not answer; it waits in memory, and the job is unaffected") })
	}).Stop()
	_, err := b.out.Write(frames)
	return err
}

package nvml

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"whymem/internal/fault"
)

const (
	// usualPatience is how long a call may take: the driver can be locked for seconds while it frees a large context.
	usualPatience = 10 * time.Second
	// Without persistence mode, opening a GPU starts it, which takes so many times longer.
	openingAllowance = 6
	// A bridge that fails is replaced so many times, since each may be stuck for good. One that has worked for the
	// given time starts the count anew.
	maxRetries, provenAfter = 3, time.Hour
	// The first pause before that is the patience divided by the first of these, and each grows by the second.
	firstPauseDivisor, backOff = 10, 4
	// backlog is how many updates may lie unread, after which readings wait.
	backlog = 64
)

// Options says how to read.
type Options struct {
	// Start starts the bridge, and returns a channel that is closed when it has ended.
	Start func(*exec.Cmd) (<-chan struct{}, error)
	// Environment leads the loader to the library.
	Environment []string
	// Pause says how long to wait after a reading that took so much CPU time. It is called from another goroutine.
	Pause func(cost time.Duration) time.Duration
	// Patience replaces the usual limit on a call's time.
	Patience time.Duration
}

// Update is a reading, or else why readings have stopped. A reading may yet follow that.
type Update struct {
	Reading
	Err error
}

// Monitor reads the GPUs in the background. Nothing that the driver does can hold up its methods.
type Monitor struct {
	// Updates is closed when no more will come.
	Updates <-chan Update

	options      Options
	updates      chan Update
	hurry, ended chan struct{}
	stop         context.CancelFunc
	askedAt      atomic.Pointer[time.Time] // nil unless the driver is being waited for
}

// Watch starts a monitor.
func Watch(options Options) *Monitor {
	if options.Patience == 0 {
		options.Patience = usualPatience
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{options: options, stop: stop}
	m.updates, m.hurry, m.ended = make(chan Update, backlog), make(chan struct{}, 1), make(chan struct{})
	m.Updates = m.updates
	go m.run(ctx)
	return m
}

// Hurry asks for a reading at once.
func (m *Monitor) Hurry() {
	select {
	case m.hurry <- struct{}{}:
	default:
	}
}

// Stop ends the readings, and returns how long the driver had been keeping one waiting.
func (m *Monitor) Stop() (unanswered time.Duration) {
	if since := m.askedAt.Load(); since != nil {
		unanswered = time.Since(*since)
	}
	m.stop()
	select {
	case <-m.ended:
	case <-time.After(exitPatience):
	}
	return unanswered
}

func (m *Monitor) run(ctx context.Context) {
	runtime.LockOSThread() // for the bridge's life, and for the clock of costs
	defer close(m.ended)
	defer close(m.updates)
	defer fault.Handle(func(cause error) { m.send(ctx, Update{Err: cause}) })
	firstPause := m.options.Patience / firstPauseDivisor
	for retries, pause := 0, firstPause; ; retries, pause = retries+1, pause*backOff {
		began := time.Now()
		mayRecover, err := m.session(ctx)
		if time.Since(began) > provenAfter {
			retries, pause = 0, firstPause
		}
		if !m.send(ctx, Update{Err: err}) || !mayRecover || retries == maxRetries || !sleep(ctx, pause, nil) {
			return
		}
	}
}

// session reads through one bridge until that fails or ctx ends.
func (m *Monitor) session(ctx context.Context) (mayRecover bool, err error) {
	b, err := startBridge(ctx, m.options)
	if err != nil {
		if _, absent := os.Stat("/dev/nvidiactl"); errors.Is(absent, os.ErrNotExist) {
			err = fmt.Errorf("%w: there is no /dev/nvidiactl", ErrNoGPU)
		}
		return false, err
	}
	defer b.close()
	defer m.askedAt.Store(nil)
	m.askedAt.Store(new(time.Now()))
	b.patience = openingAllowance * m.options.Patience
	d, err := openDriver(b)
	if err != nil {
		return b.failure != nil, err
	}
	b.patience = m.options.Patience
	for {
		before := b.cpuTime()
		reading, err := d.read()
		if err != nil {
			return true, err
		}
		m.askedAt.Store(nil)
		if !m.send(ctx, Update{Reading: reading}) || !sleep(ctx, m.options.Pause(b.cpuTime()-before), m.hurry) {
			return false, ctx.Err()
		}
		m.askedAt.Store(new(time.Now()))
	}
}

func (m *Monitor) send(ctx context.Context, update Update) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case m.updates <- update:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep reports whether to go on.
func sleep(ctx context.Context, length time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(length):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

package tests

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/suite"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/view/text"
)

// censusPoll paces a process that waits for its census, which would otherwise take a core from that.
const censusPoll = 5 * time.Millisecond

// server answers python/whymem/_suite.py, in pytest and in each of xdist's workers.
type server struct {
	name, recording string
	listener        *net.UnixListener
	requests        chan session.Request
	wasReported     atomic.Bool
}

type question struct {
	ID  int
	Ask string
	// Test is a node ID. WasElsewhere is of the test before.
	Test         string
	EndsScope    bool `json:"ends_scope"`
	IsLast       bool `json:"is_last"`
	WasElsewhere bool `json:"was_elsewhere"`
	Fixture      record.Fixture
	IsSetUp      bool `json:"is_set_up"`
	// Objects is Python's count of its blocks, or 0 if it was not taken.
	Objects int64
	Color   bool
}

type answer struct {
	ID    int        `json:"id"`
	Waits bool       `json:"waits,omitempty"`
	Log   *suite.Log `json:"log,omitempty"`
	Text  string     `json:"text,omitempty"`
	Error string     `json:"error,omitempty"`
}

// listen opens an abstract socket, since xdist's workers inherit no descriptor.
func listen(recording string) (*server, error) {
	s := &server{name: "whymem-tests-" + rand.Text(), recording: recording, requests: make(chan session.Request)}
	var err error
	s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: "@" + s.name})
	if err != nil {
		return nil, fmt.Errorf("listen for pytest: %w", err)
	}
	go func() {
		for {
			connection, err := s.listener.AcceptUnix()
			if err != nil {
				return
			}
			go s.serve(connection)
		}
	}()
	return s, nil
}

// ownPeer returns the PID that the kernel vouches for, if that is of our user. Anyone on the machine can connect.
func ownPeer(connection *net.UnixConn) (pid int) {
	if raw, err := connection.SyscallConn(); err == nil {
		_ = raw.Control(func(socket uintptr) { // a failure leaves 0
			if peer, err := unix.GetsockoptUcred(int(socket), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && int(peer.Uid) == os.Geteuid() {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

func (s *server) serve(connection *net.UnixConn) {
	defer connection.Close()
	pid := ownPeer(connection)
	if pid == 0 {
		return
	}
	session.Serve(connection, func(asked question) (given answer) {
		if err := s.answer(pid, asked, &given); err != nil {
			given.Error = err.Error()
		}
		given.ID = asked.ID
		return given
	})
}

func (s *server) answer(pid int, asked question, given *answer) (err error) {
	defer fault.Handle(func(cause error) { err = cause })
	switch asked.Ask {
	case "report":
		return s.report(asked, given)
	case "waits":
		time.Sleep(censusPoll)
	}
	return s.withCollector(func(c *collect.Collector) error {
		runner := c.Runner(pid)
		if runner == nil {
			given.Error = "the probe is not in this process"
			return nil
		}
		runner.NoteObjects(asked.Objects)
		if asked.WasElsewhere {
			runner.NoteElsewhere()
		}
		switch asked.Ask {
		case "log":
			given.Log = runner.OpenLog()
		case "test":
			s.wasReported.Store(false)
			given.Waits = runner.BeginTest(asked.Test, asked.EndsScope, asked.IsLast)
		case "begin-fixture":
			runner.BeginFixture(asked.Fixture)
		case "end-fixture":
			runner.EndFixture(asked.Fixture, asked.IsSetUp)
		case "finish":
			given.Waits = runner.Finish()
		case "waits":
			given.Waits = runner.FollowCensus(c.AwaitsCensus(pid))
		}
		return nil
	})
}

func (s *server) withCollector(work func(*collect.Collector) error) error {
	err := errors.New("the recording has failed")
	request := session.Request{Done: make(chan struct{}), IsRoutine: true, Do: func(c *collect.Collector) error { err = work(c); return err }}
	s.requests <- request
	<-request.Done
	return err
}

func (s *server) report(asked question, given *answer) error {
	defer debug.FreeOSMemory()
	if err := s.withCollector((*collect.Collector).WriteOut); err != nil {
		return err
	}
	judged, err := load.Suite(s.recording)
	if err != nil {
		return err
	}
	given.Text = text.Suite(judged, s.recording, false, text.Style{Color: asked.Color})
	s.wasReported.Store(true)
	return nil
}

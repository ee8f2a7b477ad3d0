package jupyter

import (
	"errors"
	"os"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"

	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/capture/collect"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/view/notebook"
	"whymem/internal/view/text"
)

// descriptorVariable tells python/whymem/_recorder.py where its socket is.
const descriptorVariable = "WHYMEM_KERNEL_FD"

// server answers the extension.
type server struct {
	Requests chan session.Request
	// Recording is this kernel's, and Previous that of the notebook's kernel before it, or "".
	Recording, Previous string

	socket *os.File
}

type question struct {
	ID      int
	Ask     string
	PID     int
	Number  int
	Source  string
	Files   map[string]int
	Results []record.Result
	Full    bool
}

type answer struct {
	ID    int    `json:"id"`
	Text  string `json:"text,omitempty"`
	HTML  string `json:"html,omitempty"`
	Waits bool   `json:"waits,omitempty"`
	Error string `json:"error,omitempty"`
}

// Start serves a pair of sockets, of which the next child inherits one. No other process can reach them.
func (s *server) Start() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(ends[0])
	s.socket, s.Requests = os.NewFile(uintptr(ends[0]), "kernel"), make(chan session.Request)
	go s.serve()
	return os.Setenv(descriptorVariable, strconv.Itoa(ends[1]))
}

func (s *server) serve() {
	session.Serve(s.socket, func(asked question) (given answer) {
		if err := s.answer(asked, &given); err != nil {
			given.Error = err.Error()
		}
		given.ID = asked.ID
		return given
	})
}

func (s *server) answer(asked question, given *answer) (err error) {
	defer fault.Handle(func(cause error) { err = cause })
	if asked.Ask == "report" {
		return s.report(asked.Full, given)
	}
	if asked.Ask == "begin" {
		given.Text = s.previousOOM()
	}
	return s.withCollector(func(c *collect.Collector) error {
		switch asked.Ask {
		case "begin":
			given.Text += text.Interruptions(c.Interruptions(), false)
			c.BeginCell(asked.Number, asked.Source, asked.Results)
		case "end":
			c.EndCell()
			given.Text = text.Interruptions(c.Interruptions(), true)
		case "census":
			c.RequestCensus(asked.PID)
		}
		for file, offset := range asked.Files {
			c.NameCode(file, offset)
		}
		given.Waits = c.AwaitsCensus(asked.PID)
		return nil
	})
}

func (s *server) withCollector(work func(*collect.Collector) error) error {
	err := errors.New("the recording has failed; see the Jupyter server's log")
	request := session.Request{Done: make(chan struct{}), Do: func(c *collect.Collector) error { err = work(c); return err }}
	s.Requests <- request
	<-request.Done
	return err
}

func (s *server) report(full bool, given *answer) error {
	defer debug.FreeOSMemory() // ours counts against the kernel's limit
	if err := s.withCollector((*collect.Collector).WriteOut); err != nil {
		return err
	}
	r, err := load.FileLean(s.Recording)
	if err != nil {
		return err
	}
	whole, body := text.Notebook(r, s.Recording, full)
	given.Text, given.HTML = whole, notebook.HTML(r, body)
	return nil
}

// previousOOM says, once, that the kernel before this one was ended for its memory.
func (s *server) previousOOM() string {
	previous := s.Previous
	s.Previous = ""
	if previous == "" {
		return ""
	}
	defer debug.FreeOSMemory()
	r, err := load.FileLean(previous)
	if err != nil || !r.Job.OutOfMemory {
		return ""
	}
	return text.LastKernel(r, previous)
}

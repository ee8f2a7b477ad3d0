package publish

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"whymem/internal/fault"
)

// PodMessage is where Kubernetes mounts a container's termination message, unless its manifest says otherwise.
const PodMessage = "/dev/termination-log"

// Options says where a running job's verdict is shown.
type Options struct {
	Metrics Address
	// MessagePath is the termination message's file, or "" for none.
	MessagePath string
}

// Publisher holds the places that show a running job's verdict. The server, the message or both may be nil.
type Publisher struct {
	server  *Server
	message *Message
	say     func(string, ...any)
}

// Open is called before the job, so that a busy port or a missing file is reported before any work is done.
func Open(options Options, say func(string, ...any)) (p Publisher, err error) {
	p.say = say
	if options.MessagePath != "" {
		p.message, err = OpenMessage(options.MessagePath)
	}
	switch {
	case err == nil:
	case options.MessagePath != PodMessage:
		return p, fmt.Errorf("cannot keep the verdict in %s: %w; --termination-log names the container's terminationMessagePath",
			options.MessagePath, fault.WithoutPath(err))
	case !errors.Is(err, fs.ErrNotExist):
		say("cannot keep the verdict in %s: %v", options.MessagePath, fault.WithoutPath(err))
	}
	if options.Metrics.Host == "" {
		return p, nil
	}
	p.server, err = options.Metrics.listen(say)
	return p, err
}

// Follow keeps the verdict current until stop is called.
func (p Publisher) Follow(recording string) (stop func()) {
	var open []Sink
	if p.message != nil {
		path, _ := filepath.Abs(recording)
		p.message.Follow(path)
		open = append(open, p.message)
	}
	if p.server != nil {
		open = append(open, p.server)
	}
	if len(open) == 0 {
		return func() {}
	}
	return Start(recording, open, p.say).Close
}

// Close frees the port.
func (p Publisher) Close() {
	if p.server != nil {
		p.server.Close()
	}
}

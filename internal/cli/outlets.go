package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"whymem/internal/app/publish"
)

// podMessage is where Kubernetes mounts a container's termination message, unless its manifest says otherwise.
const podMessage = "/dev/termination-log"

// addressFlag is PORT, :PORT or HOST:PORT.
type addressFlag struct {
	host string // "" until it is given
	port int
}

func (f *addressFlag) Type() string   { return "address" }
func (f *addressFlag) String() string { return "" }

func (f *addressFlag) Set(text string) error {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, digits, _ := net.SplitHostPort(text)
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return errors.New("write a port up to 65535, as in 9100, or a host and a port, as in 0.0.0.0:9100 or [::1]:9100")
	}
	*f = addressFlag{cmp.Or(host, "127.0.0.1"), int(port)}
	return nil
}

func (f *addressFlag) declare(flags *pflag.FlagSet) {
	flags.Var(f, "metrics", "serve the ledger and the findings to Prometheus at PORT on loopback, or at HOST:PORT")
}

// localRank is this task's number on its node, by the innermost launcher.
func localRank() int {
	for _, name := range []string{"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"} {
		if rank, err := strconv.ParseUint(os.Getenv(name), 10, 16); err == nil {
			return int(rank)
		}
	}
	return 0
}

// listen gives each rank of a node the next port.
func (f *addressFlag) listen() (*publish.Server, error) {
	port, offset := f.port, ""
	if rank := localRank(); port != 0 && rank > 0 {
		port, offset = port+rank, fmt.Sprintf(" (%d plus the local rank)", port)
	}
	address := net.JoinHostPort(f.host, strconv.Itoa(port))
	if port > math.MaxUint16 {
		return nil, fmt.Errorf("cannot serve metrics at %s%s: give --metrics a lower port", address, offset)
	}
	server, err := publish.Listen(address)
	var reason syscall.Errno
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot serve metrics at %s%s: the port is in use; give --metrics another, or 0 for any", address, offset)
	case errors.As(err, &reason):
		return nil, fmt.Errorf("cannot serve metrics at %s%s: %w", address, offset, reason)
	case err != nil:
		return nil, fmt.Errorf("cannot serve metrics at %s%s: %w", address, offset, err)
	case port == 0:
		say("serving metrics at http://%s/metrics", server.Address())
	}
	return server, nil
}

// outlets are the places that show a running job's verdict. Either may be nil.
type outlets struct {
	server  *publish.Server
	message *publish.Message
}

// openOutlets comes before the job, so that a port or a file that cannot be had does not cost a run.
func openOutlets(metrics addressFlag, messagePath string) (o outlets, err error) {
	if messagePath != "" {
		o.message, err = publish.OpenMessage(messagePath)
	}
	switch {
	case err == nil:
	case messagePath != podMessage:
		return o, fmt.Errorf("cannot keep the verdict in %s: %w; --termination-log names the container's terminationMessagePath",
			messagePath, cause(err))
	case !errors.Is(err, fs.ErrNotExist):
		say("cannot keep the verdict in %s: %v", messagePath, cause(err))
	}
	if metrics.host == "" {
		return o, nil
	}
	o.server, err = metrics.listen()
	return o, err
}

// follow keeps them current until the result is called.
func (o outlets) follow(recording string) (stop func()) {
	var open []publish.Outlet
	if o.message != nil {
		path, _ := filepath.Abs(recording)
		o.message.Follow(path)
		open = append(open, o.message)
	}
	if o.server != nil {
		open = append(open, o.server)
	}
	if len(open) == 0 {
		return func() {}
	}
	return publish.Start(recording, open, say).Close
}

func (o outlets) close() {
	if o.server != nil {
		o.server.Close()
	}
}

package publish

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"syscall"
)

// Address is where metrics are served. Without a Host they are not.
type Address struct {
	Host string
	Port int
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
func (a Address) listen(say func(string, ...any)) (*Server, error) {
	port, offset := a.Port, ""
	if rank := localRank(); port != 0 && rank > 0 {
		port, offset = port+rank, fmt.Sprintf(" (%d plus the local rank)", port)
	}
	address := net.JoinHostPort(a.Host, strconv.Itoa(port))
	if port > math.MaxUint16 {
		return nil, fmt.Errorf("cannot serve metrics at %s%s: give --metrics a lower port", address, offset)
	}
	server, err := Listen(address)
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

package python_test

import (
	"sync/atomic"
	"testing"
	"time"

	"whymem/internal/table"
	"whymem/probe"
)

// censor takes whymem's place, and asks each process for one census after another. whymem itself asks only a few
// times, and so would meet a bad moment only once in many jobs.
type censor struct {
	// prefix starts a command under the probe.
	prefix []string
	served atomic.Int64
	paused atomic.Int64 // nanoseconds
}

// startCensor starts one that works until the test ends.
func startCensor(t *testing.T) *censor {
	t.Helper()
	library, err := probe.Install()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := table.Listen()
	if err != nil {
		t.Fatal(err)
	}
	c := &censor{prefix: append([]string{"env"}, probe.Environment(nil, library, listener.Name)...)}
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		defer listener.Close()
		var tables []*table.Table
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			for _, arrived := range listener.Accept() {
				defer arrived.Close()
				tables = append(tables, arrived)
				request(arrived)
			}
			for _, each := range tables {
				if each.Refresh() == nil && each.CensusServed() {
					c.served.Add(1)
					pause := time.Duration(each.Header.Census.PauseNanoseconds)
					c.paused.Add(int64(pause))
					time.Sleep(pause) // the job gets half of the time
					request(each)
				}
			}
		}
	}()
	return c
}

func request(of *table.Table) { of.RequestCensus(time.Minute, 1<<30) }

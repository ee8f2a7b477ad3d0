package python_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/probe"
)

// censor takes whymem's place, and asks each process for one census after another. whymem itself asks only a few
// times, and so would meet a bad moment only once in many jobs.
type censor struct {
	// prefix starts a command under the probe.
	prefix []string
	served atomic.Int64
	paused atomic.Int64 // nanoseconds
	// failure describes the last census that did not finish.
	failure atomic.Value
}

// startCensor starts one that works until the test ends.
func startCensor(t *testing.T) *censor {
	t.Helper()
	library, err := probe.Install()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := probeipc.Listen()
	if err != nil {
		t.Fatal(err)
	}
	c := &censor{prefix: append([]string{"env"}, probe.Environment(nil, library, listener.Name)...)}
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		defer listener.Close()
		var tables []*probeipc.Table
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			for _, arrived := range listener.Accept() {
				defer arrived.Close()
				tables = append(tables, arrived)
				request(arrived)
			}
			for _, each := range tables {
				if each.Refresh() == nil && each.CensusServed() {
					census := &each.Header.Census
					if census.Status > probeipc.PythonOnly {
						c.failure.Store(fmt.Sprintf("status %d, in %q, at %#x", census.Status, census.Culprit(), census.FaultAddress))
					}
					c.served.Add(1)
					pause := time.Duration(max(census.PauseNanoseconds, census.WorkNanoseconds))
					c.paused.Add(int64(pause))
					time.Sleep(pause) // the job gets half of the time
					request(each)
				}
			}
		}
	}()
	return c
}

// request takes turns between the two ways.
func request(of *probeipc.Table) {
	of.RequestCensus(probeipc.CensusBounds{Pause: time.Minute, Work: time.Minute, Scratch: 1 << 30, AllowsSnapshot: of.Header.Census.Request%2 == 1})
}

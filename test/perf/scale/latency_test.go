package scale_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"testing"
	"time"

	"whymem/test/harness"
)

// A minute at 100 requests a second takes the leaking server to 400 MiB, through several censuses.
const (
	requests   = 6000
	requestGap = 10 * time.Millisecond
)

// BenchmarkLatency loads a bare and a wrapped server in the same minute, with their requests interleaved.
func BenchmarkLatency(b *testing.B) {
	for _, server := range []struct{ name, flag, verdict string }{{"healthy", "", "healthy"}, {"leaking", "--leak", "problem"}} {
		b.Run(server.name, func(b *testing.B) {
			job := []string{harness.Python(b), harness.Testdata("server.py"), server.flag}
			rounds := figures{}
			for b.Loop() {
				command, recording := wrapped(b, job)
				bare, with := serve(b, job), serve(b, command)
				first, done := time.Now(), make(chan struct{})
				go func() { bare.load(first); close(done) }()
				with.load(first.Add(requestGap / 2))
				<-done
				bare.finish(b, rounds, "bare-")
				with.finish(b, rounds, "")
				if report := harness.Report(b, recording); string(report.Verdict) != server.verdict {
					b.Errorf("the %s server got: %s", server.name, report.Headline)
				}
			}
			rounds.report(b)
		})
	}
}

type server struct {
	*harness.Process
	stdin     io.Closer
	port      string
	latencies []time.Duration
	failure   error
}

func serve(b *testing.B, words []string) *server {
	b.Helper()
	command := exec.Command(words[0], words[1:]...)
	stdin, err := command.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	process := harness.Start(b, command)
	return &server{Process: process, stdin: stdin, port: process.Await("port")}
}

// load times each request from when it was due, so that a pause counts against every request that it held back.
func (s *server) load(due time.Time) {
	for number := 0; number < requests && s.failure == nil; number++ {
		time.Sleep(time.Until(due))
		s.failure = get(fmt.Sprintf("http://127.0.0.1:%s/%d", s.port, number))
		s.latencies, due = append(s.latencies, time.Since(due)), due.Add(requestGap)
	}
}

func get(address string) error {
	reply, err := http.Get(address)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func (s *server) finish(b *testing.B, rounds figures, prefix string) {
	b.Helper()
	_ = s.stdin.Close()
	if result := s.Wait(); s.failure != nil || result.Code != 0 {
		b.Fatalf("%q: %v: %+v", s.Args, s.failure, result)
	}
	slices.Sort(s.latencies)
	for unit, rank := range map[string]int{"p50-ms": requests / 2, "p99-ms": requests * 99 / 100, "longest-ms": requests - 1} {
		rounds.add(prefix+unit, 1000*s.latencies[rank].Seconds())
	}
}

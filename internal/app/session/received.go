package session

import (
	"os"
	"os/signal"
	"syscall"

	"whymem/internal/record"
)

// watchStopSignals keeps the first signal that asks the job to stop. It only listens: launch passes the signals on.
// HUP is not one, since servers take it as a request to reload.
func watchStopSignals() chan os.Signal {
	first := make(chan os.Signal, 1)
	signal.Notify(first, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	return first
}

func (s *supervisor) recordStopSignal(first <-chan os.Signal) {
	select {
	case sig := <-first:
		s.collector.Out.Add(record.Line{Received: &record.Received{Signal: int(sig.(syscall.Signal))}})
	default:
	}
}

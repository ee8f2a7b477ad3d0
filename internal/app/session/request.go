package session

import (
	"bufio"
	"encoding/json"
	"io"

	"whymem/internal/capture/collect"
)

// Request is work for the collector's goroutine, which closes Done whether or not it still has a collector.
type Request struct {
	Do   func(*collect.Collector) error
	Done chan struct{}
	// IsRoutine leaves the schedule of ticks alone. Any other request brings the next tick forward.
	IsRoutine bool
}

// Serve answers the questions of python/whymem/_recorder.py until the connection ends. Each is a line of JSON.
func Serve[Question, Answer any](connection io.ReadWriter, answer func(Question) Answer) {
	questions, answers := bufio.NewReader(connection), json.NewEncoder(connection)
	for {
		line, err := questions.ReadBytes('\n')
		if err != nil {
			return
		}
		var asked Question
		if len(line) > 1 && json.Unmarshal(line, &asked) == nil { // else an interrupt cut it short
			_ = answers.Encode(answer(asked)) // the job may be gone
		}
	}
}

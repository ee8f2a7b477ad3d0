package top

import (
	"bytes"
	"sync"
)

// spool passes a recording from its collector to top without a file.
type spool struct {
	mu     sync.Mutex
	unread bytes.Buffer
}

func (s *spool) Write(frame []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread.Write(frame)
}

func (s *spool) Read(into []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread.Read(into)
}

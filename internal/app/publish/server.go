package publish

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"whymem/internal/view/metrics"
)

// net/http would add megabytes to every whymem, and so this serves the one request that a scraper makes.
const (
	maxClients      = 32
	maxRequestBytes = 32 << 10
	clientTimeout   = 5 * time.Second
	// acceptRetry keeps a lack of descriptors from becoming a busy loop.
	acceptRetry = 100 * time.Millisecond
)

// Server answers scrapes from a page that was rendered beforehand, so that no number of them causes a diagnosis.
type Server struct {
	listener net.Listener
	verdict  string
	// page is nil once it can no longer be kept current.
	page atomic.Pointer[string]
}

// Listen binds an address and begins to answer. The socket is closed on exec, so the job does not inherit it.
func Listen(address string) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener}
	s.page.Store(new(metrics.BeforeStart()))
	go s.accept()
	return s, nil
}

// Address is the one that was bound.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Close frees the port.
func (s *Server) Close() { _ = s.listener.Close() }

// Show renders the page.
func (s *Server) Show(state State) error {
	if state.IsFresh {
		s.verdict = metrics.Verdict(state.Report)
	}
	s.page.Store(new(metrics.Pulse(state.Recording) + s.verdict))
	return nil
}

// Abandon makes scrapes fail, so that old figures are not taken for current ones.
func (s *Server) Abandon() { s.page.Store(nil) }

func (s *Server) accept() {
	clients := make(chan struct{}, maxClients)
	for {
		connection, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptRetry)
			continue
		}
		clients <- struct{}{}
		go func() {
			defer func() { _, _, _ = recover(), connection.Close(), <-clients }() // a fault here must not end the job
			s.answer(connection)
		}()
	}
}

func (s *Server) answer(connection net.Conn) {
	_ = connection.SetDeadline(time.Now().Add(clientTimeout))
	lines := bufio.NewScanner(io.LimitReader(connection, maxRequestBytes))
	if !lines.Scan() {
		return
	}
	request := strings.Fields(lines.Text())
	// To close with the headers unread would reset the connection, and lose the answer.
	for lines.Scan() && lines.Text() != "" {
		continue
	}
	status, body := s.response(request)
	head := fmt.Sprintf("HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
		status, metrics.ContentType, len(body))
	if len(request) > 0 && request[0] == "HEAD" {
		body = ""
	}
	_, _ = io.WriteString(connection, head+body) // the scraper reports its own failures
}

func (s *Server) response(request []string) (status, body string) {
	if len(request) != 3 || !strings.HasPrefix(request[2], "HTTP/1.") {
		return "400 Bad Request", "this is plain HTTP/1\n"
	}
	path, _, _ := strings.Cut(request[1], "?")
	switch page := s.page.Load(); {
	case request[0] != "GET" && request[0] != "HEAD":
		return "405 Method Not Allowed", "only GET and HEAD are served\n"
	case path != "/metrics" && path != "/":
		return "404 Not Found", "the metrics are at /metrics\n"
	case page == nil:
		return "503 Service Unavailable", "whymem no longer follows the job; its stderr says why\n"
	default:
		return "200 OK", *page
	}
}

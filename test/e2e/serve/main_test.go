// Package serve_test runs whymem on a real gunicorn, and under a real Prometheus.
package serve_test

import (
	"io"
	"net"
	"net/http"
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func listen(t *testing.T) (listener net.Listener, port int) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, _ := listen(t)
	defer listener.Close()
	return listener.Addr().String()
}

// get returns the body of a good answer, or "".
func get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

package procfs

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestListeners(t *testing.T) {
	fs := New("/proc")
	for network, address := range map[string]string{"tcp4": "127.0.0.1:0", "tcp6": "[::1]:0", "unix": filepath.Join(t.TempDir(), "socket")} {
		t.Run(network, func(t *testing.T) {
			listener, err := net.Listen(network, address)
			if err != nil && network == "tcp6" {
				t.Skip("this machine has no IPv6:", err)
			} else if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			client, err := net.Dial(network, listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			want, _ := netip.ParseAddrPort(listener.Addr().String()) // the zero address for a path
			if got := fs.Listeners([]int{os.Getpid()}); !slices.Equal(got, []netip.AddrPort{want}) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

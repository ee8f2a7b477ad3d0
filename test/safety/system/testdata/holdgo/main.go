// Holdgo keeps 40 MiB, starts a child, and waits for the end of its input. With cgo, os/user links it to libc.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	_ "os/user"
)

var kept [][]byte

func main() {
	for range 40 {
		kept = append(kept, bytes.Repeat([]byte{1}, 1<<20))
	}
	output, _ := exec.Command("echo", "from a child").Output()
	fmt.Printf("%sready\n", output)
	_, _ = io.Copy(io.Discard, os.Stdin)
	fmt.Println("finished", len(kept))
	os.Exit(7)
}

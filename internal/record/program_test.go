package record

import (
	"strings"
	"testing"
)

func TestProgram(t *testing.T) {
	for command, want := range map[string]string{
		"/usr/bin/ffmpeg -i a.mp4":          "ffmpeg",
		"python3.12 -u /src/worker.py 7":    "python3.12 worker.py",
		"python -m pkg.serve --port 1":      "python pkg.serve",
		"python -c spawn_main(pipe_handle)": "python",
	} {
		for _, words := range [][]string{strings.Fields(command), programWords(strings.Fields(command))} {
			if got := (Process{Command: words}).Program(); got != want {
				t.Errorf("%q: got %q, want %q", words, got, want)
			}
		}
	}
}

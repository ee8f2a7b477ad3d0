package fix

import (
	"bytes"
	"os"
	"strings"

	"whymem/internal/analysis/trial"
	"whymem/internal/scrub"
)

const (
	// The tail is enough for the end of a traceback.
	tailLines, tailBytes = 8, 8 << 10
	maxLineLength        = 200
)

// readLog counts a log's lines and keeps its last ones, with their secrets masked. A progress bar's redrawing counts
// as a line. A log that cannot be read is an empty one.
func readLog(path string) (output trial.Output) {
	file, err := os.Open(path)
	if err != nil {
		return output
	}
	defer file.Close()
	var last []byte
	for buffer := make([]byte, 8*tailBytes); err == nil; {
		var n int
		n, err = file.Read(buffer)
		output.OutputLines += int64(bytes.Count(buffer[:n], []byte("\n")) + bytes.Count(buffer[:n], []byte("\r")))
		last = append(last, buffer[:n]...)
		last = last[max(len(last)-tailBytes, 0):]
	}
	lines := strings.FieldsFunc(string(last), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(len(lines)-tailLines, 0):] {
		line = scrub.Command([]string{strings.ReplaceAll(line, "\t", "    ")})[0]
		if letters := []rune(line); len(letters) > maxLineLength {
			line = string(letters[:maxLineLength]) + "..."
		}
		output.Tail = append(output.Tail, line)
	}
	return output
}

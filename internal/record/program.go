package record

import (
	"path"
	"regexp"
	"strings"
)

var interpreter = regexp.MustCompile(`^(python[\d.]*|(ba|da|z)?sh|perl|node|Rscript)$`)

// programWords is a command without its arguments: the program, and an interpreter's script.
func programWords(command []string) []string {
	if len(command) == 0 {
		return nil
	}
	if interpreter.MatchString(path.Base(command[0])) {
		for _, word := range command[1:] {
			if word == "-c" || word == "-e" {
				break
			}
			if !strings.HasPrefix(word, "-") {
				return []string{command[0], word}
			}
		}
	}
	return []string{command[0]}
}

// Program names what a process runs: "ffmpeg", or "python worker.py".
func (p Process) Program() string {
	words := programWords(p.Command)
	if len(words) == 0 {
		return "an unknown program"
	}
	for i, word := range words {
		words[i] = path.Base(word)
	}
	return strings.Join(words, " ")
}

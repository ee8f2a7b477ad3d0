package folder

import "strings"

// Extension ends the name of a recording.
const Extension = ".wm"

// OriginalName takes off what decompressing or gzip added to a file's name, and reports whether that leaves a recording's.
func OriginalName(name string) (original string, isRecording bool) {
	original = strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".jsonl")
	return original, strings.HasSuffix(original, Extension)
}

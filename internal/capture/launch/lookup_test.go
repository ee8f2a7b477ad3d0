package launch

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func expectStartError(t *testing.T, err error, code int, text string) {
	t.Helper()
	failure, ok := errors.AsType[*StartError](err)
	if !ok || failure.ExitCode != code || !strings.Contains(failure.Error(), text) || strings.Contains(failure.Error(), "\n") {
		t.Errorf("got %#v, want code %d and one line with %q", err, code, text)
	}
}

func TestCommandsThatCannotStart(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "first:second")
	must(t, errors.Join(
		os.Mkdir("first", 0o755), os.Mkdir("second", 0o755),
		os.WriteFile("first/data", nil, 0o644),
		os.WriteFile("first/tool", nil, 0o644), os.WriteFile("second/tool", nil, 0o755),
		os.WriteFile("train.py", nil, 0o644),
		os.WriteFile("stale", []byte("#! /gone/python -u\n"), 0o755),
		os.WriteFile("windows", []byte("#!/bin/sh\r\n"), 0o755),
		os.WriteFile("foreign", []byte("\x7fELF\x00\x00"), 0o755),
	))
	for _, test := range []struct {
		name string
		code int
		text string
	}{
		{"missing", 127, "cannot run missing: command not found"},
		{"", 127, "command not found"},
		{"two\nlines", 127, `two\nlines`},
		{"./missing", 127, "no such file"},
		{"train.py", 127, "write ./train.py"},
		{"python src/train.py", 127, "sh -c"},
		{"HF_TOKEN=abc", 127, "HF_TOKEN=***"},
		{"./stale", 127, "interpreter /gone/python does not exist"},
		{"./windows", 127, "Windows line ending"},
		{"./train.py", 126, "chmod +x"},
		{"data", 126, "first/data: it is not executable"},
		{"./first", 126, "directory"},
	} {
		expectStartError(t, Check([]string{test.name}), test.code, test.text)
		_, err := Start([]string{test.name}, nil)
		expectStartError(t, err, test.code, test.text)
	}
	expectStartError(t, Check(nil), 125, "no command")

	_, err := Start([]string{"./foreign"}, nil)
	expectStartError(t, err, 126, "not a program for this machine")

	if err := Check([]string{"tool"}); err != nil {
		t.Errorf("a file that is not executable hid a later one that is: %v", err)
	}
}

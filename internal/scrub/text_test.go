package scrub

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`données "模型" a\b`:   `données "模型" a\b`,
		"\x1b[2Jgone\r\n":    `\x1b[2Jgone\r\n`,
		"a\u202eb\u009b\x7f": `a\u202eb\u009b\x7f`,
		"bad\xff\xc3":        `bad\xff\xc3`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestShellLineQuotesOnlyWhereNeeded(t *testing.T) {
	got := ShellLine([]string{"a=b", "train.py", "--lr=0.1", "a b", "", "x\ny"})
	if want := `'a=b' train.py --lr=0.1 'a b' '' $'x\ny'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShellReadsShellLineBack(t *testing.T) {
	printable := []string{"it's", `"$HOME"`, "*", "~", "#", "", `a\b`, "a;b", "{a,b}", "模型"}
	for shell, argv := range map[string][]string{
		"sh":   printable,
		"bash": append([]string{"it's\\\n", "\x1b1", "\xff\u202e"}, printable...),
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skipf("needs %s: %v", shell, err)
			}
			line := ShellLine(argv)
			if Text(line) != line {
				t.Errorf("%q is not safe for a terminal", line)
			}
			out, err := exec.Command(shell, "-c", `printf '%s\0' `+line).Output()
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(argv, strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestJSONEscapesWhatAnEncoderLeaves(t *testing.T) {
	const encoded, want = "{\n\t\"é\": \"\u009b2J\u202e\x7f\\n\"\n}", "{\n\t\"é\": \"\\u009b2J\\u202e\\u007f\\n\"\n}"
	if got := JSON(encoded); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

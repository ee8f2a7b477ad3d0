package pysource

import (
	"slices"
	"strings"
	"testing"
)

func lineWith(source, comment string) int {
	return 1 + slices.IndexFunc(strings.Split(source, "\n"), func(line string) bool { return strings.Contains(line, comment) })
}

// Each source has a variable x, "# last" on the line after which it is never read, and "# here" if x is a local.
var lastUses = map[string]string{
	"a global":            "x = load()\ny = f(x)  # last\ng(y)",
	"a local":             "def main():\n    x = load()\n    f(x)  # last\n    g()  # here\n\ndef other(x):\n    return x",
	"many lines":          "x = load()\ny = f(x,\n  2,  # x\n)  # last\ng(y)  # not x",
	"a backslash":         "x = load()\ny = x + \\\n1  # last\ng(y)",
	"a longer name":       "x = load()  # last\nxs = f(max_x)",
	"a loop":              "x = load()\nfor i in r:\n    f(x)\n    g()  # last\nh()",
	"a loop's header":     "x = load()\nfor i in x:\n    g()  # last\nh()",
	"a branch":            "x = load()\nif a:\n    f(x)\nelse:\n    g()  # last\nh()",
	"a handler":           "x = load()\ntry:\n    g()\nexcept E:\n    f(x)\nfinally:\n    h()  # last\nk()",
	"under __main__":      "if __name__ == '__main__':\n    x = load()\n    with a:\n        f(x)  # last\n        g()",
	"an f-string":         "x = load()\ng()\nprint(f'{x.shape} rows')  # last\nh()",
	"a comprehension":     "x = load()\ny = [x[i] for i in r]  # last\nh()",
	"a file's name":       "'''Reads x and\nthen more.'''\nx = load('x.csv')  # last\nsave('out/x.npy')",
	"a method named eval": "x = load()  # last\nmodel.eval()",

	"a query from a file": "x = load()\ndf.query(text)  # last\ndf.query('a > 1')",

	"bound in a branch":     "if a:\n    x = load()\n    f(x)\nelse:\n    g()\nh()",
	"bound by a loop":       "for x in r:\n    f(x)\nh()",
	"a function reads it":   "def f():\n    return x\nx = load()\ng()",
	"a closure":             "def main():\n    x = load()\n    def inner():\n        return x\n    g(inner)  # here",
	"a one-line function":   "x = load()\ndef f(): return x\ng(f)",
	"a lambda":              "x = load()\nf = lambda: x\ng(f)",
	"a generator":           "x = load()\nrows = (x[i] for i in r)\ng(rows)",
	"locals()":              "def main():\n    x = load()\n    g(**locals())  # here",
	"globals() elsewhere":   "def f(name):\n    return globals()[name]\nx = load()\ng()",
	"a callee reads frames": "def f():\n    return sys._getframe(1)\ndef main():\n    x = load()\n    f()  # here",
	"SQL":                   "QUERY = 'select * from x'\ndef main():\n    x = load()\n    duckdb.sql(QUERY)  # here",
	"SQL in an f-string":    "x = load()\nquery = f'select {a} from x'\nduckdb.sql(query)",
	"an address":            "x = load()\np = x.ctypes.data\ng(p)",
	"a parameter":           "def main(x):\n    g()  # here",
	"a string without end":  "x = load()\ng('",
	"a bracket without end": "x = load()\ng(",
}

func TestLastUse(t *testing.T) {
	saves := map[string]func(string) string{
		"as it is":   func(s string) string { return s },
		"on Windows": func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
		"with tabs":  func(s string) string { return strings.ReplaceAll(s, "    ", "\t") },
	}
	for name, source := range lastUses {
		for how, save := range saves {
			got, _ := Parse(save(source)).LastUse("x", lineWith(source, "# here"))
			if want := lineWith(source, "# last"); got != want {
				t.Errorf("%s, %s: got line %d, want %d", name, how, got, want)
			}
		}
	}
}

func TestRunsOnce(t *testing.T) {
	const source = `a = load("for")  # once
for i in r:
    if i:
        f()
    def inner():
        g()  # once
while a:
    with b:
        f()
c = [f(i)
     for i in r]
d = list(map(f, r))
if c:  # once
    h()  # once`
	file := Parse(source)
	for i, line := range strings.Split(source, "\n") {
		if got := file.RunsOnce(i + 1); got != strings.Contains(line, "# once") {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, source := range lastUses {
		f.Add(source, 2)
	}
	f.Fuzz(func(t *testing.T, source string, line int) {
		file := Parse(source)
		file.RunsOnce(line)
		if last, _ := file.LastUse("x", line); last > strings.Count(source, "\n")+1 {
			t.Errorf("line %d is past the end", last)
		}
	})
}

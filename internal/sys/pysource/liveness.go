package pysource

import (
	"regexp"
	"slices"
	"strings"
)

var (
	identifier = regexp.MustCompile(`[\pL\pN_]+`)
	// These read a scope's variables without naming them: the first in that scope, and the second from anywhere.
	readsScope  = regexp.MustCompile(`(^|[^.\w])(locals|vars|globals|eval|exec|breakpoint)\s*\(`)
	readsFrames = regexp.MustCompile(`\b(_getframe|f_locals|f_globals|inspect|__main__)\b`)
	// A raw address does not keep its object alive.
	takesAddress = regexp.MustCompile(`\b(ctypes|data_ptr|__array_interface__|address|id)\b`)
	// These look up the names in a query, which may come from anywhere unless it is written out.
	runsQuery = regexp.MustCompile(`\.(query|eval|sql|execute|evaluate)\(\s*[^")\s]`)
	defers    = regexp.MustCompile(`\blambda\b`)
	// A block that always runs to its end, so that a `del` may stand inside it.
	alwaysRuns = regexp.MustCompile(`^(with\b|if __name__\b)`)
	branches   = regexp.MustCompile(`^(async|for|while|if|elif|else|try|except|match)\b`)
	docstring  = regexp.MustCompile(`^\w?""\s*$`)
	fileName   = regexp.MustCompile(`^.[\w/.-]*[./][\w/.-]*.$`)
)

func hasWord(text, word string) bool {
	return strings.Contains(text, word) && slices.Contains(identifier.FindAllString(text, -1), word)
}

// quotes reports whether a string has the name. SQL, formulas and DataFrame.query look names up in their caller.
func (s statement) quotes(name string) bool {
	return !docstring.MatchString(s.code) &&
		slices.ContainsFunc(s.literals, func(text string) bool { return hasWord(text, name) && !fileName.MatchString(text) })
}

// LastUse returns the line after which no code can read a variable, or 0 if there is none for certain. The variable is
// a local of the function that has line, or a global if that is 0. It is sure to be bound there.
func (f File) LastUse(name string, line int) (lastLine int, endsBlock bool) {
	scope, from, to := -1, 0, len(f.statements)-1
	if line > 0 {
		at := f.at(line)
		if at < 0 || f.scope(at) < 0 {
			return 0, false
		}
		scope = f.scope(at)
		from, to = scope+1, f.end(scope)
	}
	first, last := -1, -1
	for at, s := range f.statements {
		isInside, isFormatted := from <= at && at <= to, strings.Contains(strings.ToLower(s.code), `f""`)
		switch {
		case readsFrames.MatchString(s.code), isInside && readsScope.MatchString(s.code):
			return 0, false
		case s.quotes(name) && !isFormatted && (isInside || f.scope(at) < 0):
			return 0, false // a string may be used at any later time
		case isInside && first >= 0 && runsQuery.MatchString(s.code) && f.scope(at) == scope && !s.isLazy:
			last = at
		case !isInside || !hasWord(s.code, name) && !s.quotes(name):
		case f.scope(at) != scope || opensScope.MatchString(s.code) || s.isLazy || defers.MatchString(s.code) || takesAddress.MatchString(s.code):
			return 0, false
		case s.quotes(name) && !slices.ContainsFunc(s.literals, func(text string) bool { return strings.Contains(text, "{"+name) }):
			return 0, false
		default:
			if last = at; first < 0 {
				first = at
			}
		}
	}
	if first < 0 || f.outermostBranch(first, scope) != first || branches.MatchString(f.statements[first].code) {
		return 0, false
	}
	last = f.outermostBranch(last, scope)
	return f.statements[f.end(last)].last, f.end(last) != last
}

// outermostBranch is the header of the outermost block around a statement that may not run, or the statement itself.
func (f File) outermostBranch(statement, scope int) int {
	for at := f.parent(statement); at != scope; at = f.parent(at) {
		if !alwaysRuns.MatchString(f.statements[at].code) {
			statement = at
		}
	}
	return statement
}

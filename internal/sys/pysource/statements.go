// Package pysource reads what can be told for certain from the text of a Python file: whether a line is in a loop, and
// after which line a variable is never read. Where it is unsure, it claims nothing.
package pysource

import (
	"regexp"
	"strings"
)

// statement is a logical line: a simple statement, or the header of a block.
type statement struct {
	first, last, indent int
	// code has no comments, and "" in place of each string.
	code     string
	literals []string
	// isLazy is set if it has a generator expression, which runs later.
	isLazy bool
}

// File is a source file. One that could not be read has no statements.
type File struct{ statements []statement }

var token = regexp.MustCompile(`(?s)^(?:#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'|\\\n|[\pL\pN_]+|[ \t]+|.)`)

// Parse splits a file's text into statements.
func Parse(text string) File {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n") + "\n"
	var file File
	var next statement
	var brackets []string
	for line := 1; text != ""; {
		word := token.FindString(text)
		text = text[len(word):]
		switch {
		case word == `"` || word == "'":
			return File{}
		case word == "\n" && len(brackets) == 0:
			if next.last = line; next.code != "" {
				file.statements = append(file.statements, next)
			}
			next = statement{}
		case word[0] == '#':
		case next.code == "" && strings.TrimSpace(word) == "":
			next.indent += len(word)
		default:
			brackets = next.add(word, line, brackets)
		}
		line += strings.Count(word, "\n")
	}
	if len(brackets) > 0 {
		return File{}
	}
	return file
}

// add returns the brackets that are open after the word.
func (s *statement) add(word string, line int, brackets []string) []string {
	if s.code == "" {
		s.first = line
	}
	switch {
	case word[0] == '"' || word[0] == '\'':
		s.literals, word = append(s.literals, word), `""`
	case word == "(" || word == "[" || word == "{":
		brackets = append(brackets, word)
	case (word == ")" || word == "]" || word == "}") && len(brackets) > 0:
		brackets = brackets[:len(brackets)-1]
	case word == "for" && len(brackets) > 0 && brackets[len(brackets)-1] == "(":
		s.isLazy = true
	}
	s.code += word
	return brackets
}

// at returns the index of the statement that has a line, or -1.
func (f File) at(line int) int {
	for i, s := range f.statements {
		if s.first <= line && line <= s.last {
			return i
		}
	}
	return -1
}

// parent is the header of the block that a statement is in, or -1.
func (f File) parent(at int) int {
	above := at - 1
	for above >= 0 && f.statements[above].indent >= f.statements[at].indent {
		above--
	}
	return above
}

var (
	opensScope = regexp.MustCompile(`^(async\s+)?(def|class)\b`)
	continues  = regexp.MustCompile(`^(else|elif|except|finally)\b`)
	repeats    = regexp.MustCompile(`\b(for|while|lambda)\b|\bmap\(`)
)

// scope is the header of the function or class that a statement is in, or -1.
func (f File) scope(at int) int {
	for at = f.parent(at); at >= 0 && !opensScope.MatchString(f.statements[at].code); {
		at = f.parent(at)
	}
	return at
}

// end is the last statement of the one that begins here, with its body and its further clauses.
func (f File) end(at int) int {
	last, indent := at, f.statements[at].indent
	for _, s := range f.statements[at+1:] {
		if s.indent < indent || s.indent == indent && !continues.MatchString(s.code) {
			break
		}
		last++
	}
	return last
}

// RunsOnce reports whether a line runs at most once in each call of its function.
func (f File) RunsOnce(line int) bool {
	at := f.at(line)
	if at < 0 {
		return false
	}
	for scope := f.scope(at); at != scope; at = f.parent(at) {
		if repeats.MatchString(f.statements[at].code) {
			return false
		}
	}
	return true
}

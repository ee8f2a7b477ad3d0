package scrub

import "regexp"

var (
	namesSecret   = regexp.MustCompile(`(?i)passw|secret|token\b|api_?key|access_?key|credential|auth\b|authoriz|login`)
	stringLiteral = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
)

// Source masks secrets in a line of code: all of its strings, if the line speaks of one.
func Source(line string) string {
	if namesSecret.MatchString(line) {
		return stringLiteral.ReplaceAllString(line, `"`+Mask+`"`)
	}
	return stringLiteral.ReplaceAllStringFunc(line, func(literal string) string {
		quote := literal[:1]
		return quote + Command([]string{"", literal[1 : len(literal)-1]})[1] + quote
	})
}

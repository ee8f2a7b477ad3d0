package scrub

import (
	"regexp"
	"slices"
	"strings"
)

var (
	namesSecret   = regexp.MustCompile(`(?i)passw|secret|token\b|api_?key|access_?key|credential|auth\b|authoriz|login`)
	stringLiteral = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
	// namedString matches name="v", "name": "v" and ["name"] = "v".
	namedString = regexp.MustCompile(`(\w+)["']?\]?\s*[=:]\s*[bfru]?["']+([^"']*)`)
)

// Source masks secrets in a line of code: all of its strings and its comment, if the line speaks of one.
func Source(line string) string {
	mask := maskInside
	if speaksOfSecret(line) {
		mask = func(string) string { return Mask }
	}
	var out strings.Builder
	for {
		literal, comment := stringLiteral.FindStringIndex(line), strings.IndexByte(line, '#')
		switch {
		case comment >= 0 && (literal == nil || comment < literal[0]):
			return out.String() + line[:comment+1] + mask(line[comment+1:])
		case literal == nil:
			// A quote that is left opens a string which goes on in the next line.
			if open := strings.IndexAny(line, `"'`); open >= 0 {
				line = line[:open+1] + mask(line[open+1:])
			}
			return out.String() + line
		}
		first, last := literal[0]+1, literal[1]-1
		out.WriteString(line[:first] + mask(line[first:last]) + line[last:last+1])
		line = line[last+1:]
	}
}

func maskInside(text string) string { return maskWord("", text) }

func speaksOfSecret(line string) bool {
	return namesSecret.MatchString(line) || slices.ContainsFunc(namedString.FindAllStringSubmatch(line, -1),
		func(match []string) bool { return isSecret(match[1], match[2]) })
}

// Package scrub makes what comes from a job safe to store, share and print.
package scrub

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text makes s safe for a terminal and keeps it on one line. Control characters,
// bidirectional overrides and invalid UTF-8 become visible escapes such as \x1b.
func Text(s string) string {
	return escapeUnsafe(s, func(unsafe string) string {
		return strings.Trim(strconv.QuoteToASCII(unsafe), `"`)
	})
}

// JSON makes encoded JSON safe for a terminal, and leaves its meaning alone. An encoder escapes only the controls
// below a space; the others can be nowhere but in a string.
func JSON(encoded string) string {
	return escapeUnsafe(encoded, func(unsafe string) string {
		if r, _ := utf8.DecodeRuneInString(unsafe); r >= ' ' {
			return fmt.Sprintf(`\u%04x`, r)
		}
		return unsafe
	})
}

// ShellLine quotes argv so that a POSIX shell reads back the same words. Words that
// are unsafe for a terminal use $'…', which bash, zsh, ksh and POSIX.1-2024 know.
func ShellLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		// Unquoted, a first word with "=" would be an assignment.
		isAssignment := i == 0 && strings.Contains(word, "=")
		if plainWord.MatchString(word) && !isAssignment {
			words[i] = word
		} else {
			words[i] = quote(word)
		}
	}
	return strings.Join(words, " ")
}

// plainWord needs no quotes. zsh expands a leading "=".
var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+:,./=-]*$`)

func quote(word string) string {
	if Text(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	word = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\t", `\t`).Replace(word)
	return "$'" + escapeUnsafe(word, octal) + "'"
}

// octal escapes have a fixed length, so unlike \x they cannot swallow a following digit.
func octal(s string) string {
	var out strings.Builder
	for _, b := range []byte(s) {
		fmt.Fprintf(&out, `\%03o`, b)
	}
	return out.String()
}

func escapeUnsafe(s string, escape func(string) string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, width := utf8.DecodeRuneInString(s)
		isInvalid := r == utf8.RuneError && width == 1
		if isInvalid || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(escape(s[:width]))
		} else {
			out.WriteString(s[:width])
		}
		s = s[width:]
	}
	return out.String()
}

package scrub

import (
	"regexp"
	"strings"
)

// Mask replaces each secret.
const Mask = "***"

var (
	flagWord       = regexp.MustCompile(`^--?[A-Za-z][\w.-]*$`)
	assignmentWord = regexp.MustCompile(`(?s)^([-+]{0,2}[A-Za-z_][\w.-]*)=(.*)$`)
	// scriptFlag is -c or -lc: the word after it is a program, not one value.
	scriptFlag = regexp.MustCompile(`^-[a-z]*c$`)
	// userFlag takes curl's user:password.
	userFlag = regexp.MustCompile(`^(-u|--user|--proxy-user)$`)

	// namedValue matches up to where a value starts: --name v, name=v, name: v, "name": v.
	namedValue = regexp.MustCompile(`(?:^|[\s"'])(--?[A-Za-z][\w.-]*)(?:[ \t]|\\\n)+` +
		`|([A-Za-z_][\w.-]*)(?:\\?["']:[ \t]*|(?:["']\])?(?:=|[ \t]+=[ \t]+)|:[ \t]+)`)
	// shellValue is one shell word: quoted and bare pieces with no space between them.
	shellValue = regexp.MustCompile(`(?s)^(?:(?i:bearer|basic|token) +)?` +
		`(?:\\"[^"]*\\"|(?:"(?:\\.|[^"\\])*"|'[^']*'|["']?(?:\\.|[^\s"'\\;&|])+)(?:\\.|[^\s"'\\;&|,})])*)`)

	// shapes give a secret away under any name. Each keeps its two groups.
	shapes = []*regexp.Regexp{
		regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]+(@)`),
		regexp.MustCompile(`(https?://)[\w-]{20,}(@)`), // a token as the user name
		regexp.MustCompile(`(?i)([?&](?:key|sig|signature|x-amz-signature|x-goog-signature)=)[^\s&#"']+()`),
		regexp.MustCompile(`(?i)(\bauthorization:\s*(?:bearer|basic|token)\s+)[^\s"']+()`),
		regexp.MustCompile(`(?i)(\b(?:x-api-key|x-auth-token|private-token):)[^\s"']+()`),
		regexp.MustCompile(`(\bBearer\s+)[\w.~+/=-]{8,}()`),
		regexp.MustCompile(`(\bcurl\s[^;|&]*?(?:-u|--user)[ =]["']?[^\s:]+:)[^\s"']+()`),
		regexp.MustCompile(`(^|[^\w-])(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}` +
			`|sk-[\w-]*[A-Za-z0-9]{20}[\w-]*|sk-(?:ant|proj)-[\w-]{20,}|[sr]k_live_\w{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}` +
			`|xox[abprs]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)()`),
	}
)

// Command returns a copy of argv with its secrets masked. It knows a secret by the
// name of its flag or variable, or by its shape; a bare password gets through.
func Command(argv []string) []string {
	masked := make([]string, len(argv))
	previous := ""
	for i, word := range argv {
		masked[i] = maskWord(previous, word)
		previous = word
	}
	return masked
}

func maskWord(previous, word string) string {
	if flagWord.MatchString(previous) && !strings.HasPrefix(word, "--") && isSecret(previous, word) {
		return Mask
	}
	if user, password, ok := strings.Cut(word, ":"); ok && userFlag.MatchString(previous) && !isGroupOrURL(user, password) {
		return user + ":" + Mask
	}
	if match := assignmentWord.FindStringSubmatch(word); match != nil && !scriptFlag.MatchString(previous) && isSecret(match[1], match[2]) {
		return match[1] + "=" + Mask
	}
	word = maskNamedValues(word)
	for _, shape := range shapes {
		word = shape.ReplaceAllString(word, "${1}"+Mask+"${2}")
	}
	return word
}

// isGroupOrURL recognises what else follows -u with a colon in it: 1000:1000, https://host.
func isGroupOrURL(before, after string) bool {
	return strings.Trim(before+after, "0123456789") == "" || strings.HasPrefix(after, "//")
}

// maskNamedValues masks inside one word, which may be a script, a URL, a header or JSON.
func maskNamedValues(text string) string {
	var out strings.Builder
	for {
		match := namedValue.FindStringSubmatchIndex(text)
		if match == nil {
			return out.String() + text
		}
		// Only one of the two groups took part; the other is at -1.
		name := text[max(match[2], match[4]):max(match[3], match[5])]
		out.WriteString(text[:match[1]])
		text = text[match[1]:]

		value := shellValue.FindString(text)
		if !strings.HasPrefix(value, "--") && isSecret(name, strings.Trim(value, `"'\`)) {
			out.WriteString(maskKeepingQuotes(value))
			text = text[len(value):]
		}
	}
}

func maskKeepingQuotes(value string) string {
	for _, mark := range []string{`\"`, `"`, `'`} {
		if strings.HasPrefix(value, mark) && strings.HasSuffix(value, mark) {
			return mark + Mask + mark
		}
	}
	return Mask
}

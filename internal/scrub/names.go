package scrub

import (
	"regexp"
	"slices"
	"strings"
)

// Machine learning uses "token" and "key" for innocent things, so names are judged
// word by word. These patterns match a name in lower_snake_case.
var (
	// --password-file and --secret-name only point to a secret; --no-password is a switch.
	aboutSecret = regexp.MustCompile(`_(file|path|dir|name|stdin|env|type|length|len|size|column|col)$|^(no|ask|prompt)_`)

	alwaysSecret = regexp.MustCompile(`(passwords?|passwd|passphrase|secrets?|credentials?|creds|authorization|cookie)(_|$)` +
		`|(api|access|secret|private|license|auth|account|app|client|master|encryption|signing|subscription|wandb|openai)_?keys?(_|$)` +
		`|(api|access|auth|bearer|refresh|session|hf|hub|gh|github)_?token(_|$)` +
		`|^(pass|auth|bearer|jwt)$|_pwd$|(db|user|admin|smtp|mail|proxy|redis|mysql|ssh)_?pass$`)

	// Words before "token" that make it a tokenizer's: --eos-token, --cost-per-token.
	tokenizerWords = strings.Fields(`bos eos eot pad padding unk unknown mask sep cls blank start end stop special
		first last next new max min num n per image audio video placeholder initializer instance class prefix suffix by`)

	// These say too little, so the value decides: --key id, --key 9f86d081884c7d659a2f.
	maybeSecret = regexp.MustCompile(`(^|_)(key|token|auth|pass|pwd|pat|sig|signature)(_|$)`)

	wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|[^A-Za-z0-9]+`)
)

// isSecret reports whether the flag, variable or field called name holds a secret.
func isSecret(name, value string) bool {
	name = strings.ToLower(strings.Trim(wordBreak.ReplaceAllString(name, "${1}_${2}"), "_"))
	switch {
	case value == "" || aboutSecret.MatchString(name):
		return false
	case strings.HasPrefix(name, "use_"): // --use-auth-token is a switch in some scripts only
		return maybeSecret.MatchString(name) && looksGenerated(value)
	case alwaysSecret.MatchString(name) || namesAccessToken(name):
		return true
	default:
		return maybeSecret.MatchString(name) && looksGenerated(value)
	}
}

func namesAccessToken(name string) bool {
	words := strings.Split(name, "_")
	last := len(words) - 1
	return words[last] == "token" && (last == 0 || !slices.Contains(tokenizerWords, words[last-1]))
}

// minGeneratedLength is 64 bits in hexadecimal; services issue nothing shorter.
const minGeneratedLength = 16

func looksGenerated(value string) bool {
	isPath := strings.IndexAny(value, "/.~") == 0
	return len(value) >= minGeneratedLength && !isPath &&
		strings.ContainsAny(value, "0123456789") && !strings.Contains(value, " ")
}

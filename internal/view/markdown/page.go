package markdown

import (
	"fmt"
	"regexp"
	"strings"

	"whymem/internal/scrub"
)

// page collects blocks. Text from the job goes through prose, code or fenced, and nowhere else.
type page struct {
	strings.Builder
	detail
}

func (p *page) block(lines ...string) {
	if len(lines) > 0 {
		p.WriteString(strings.Join(lines, "\n") + "\n\n")
	}
}

var backticks = regexp.MustCompile("`+")

// delimiter is a run of backticks that nothing in the text can close.
func delimiter(text string, shortest int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		shortest = max(shortest, len(run)+1)
	}
	return strings.Repeat("`", shortest)
}

func (p *page) clipped(text string) string { return scrub.Clip(text, p.lineLength) }

func (p *page) code(text string) string { return span(p.clipped(text)) }

func span(text string) string {
	ticks := delimiter(text, 1)
	text = strings.TrimSpace(text)
	if text == "" || len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func (p *page) fenced(language string, lines []string) {
	var clipped []string
	for _, line := range lines {
		clipped = append(clipped, strings.TrimRight(p.clipped(line), " "))
	}
	text := strings.Join(clipped, "\n")
	fence := delimiter(text, 3)
	p.block(fence+language, text, fence)
}

// folded hides lines under a title, which is never the job's text.
func (p *page) folded(title string, lines []string) {
	if len(lines) > 0 {
		p.block(fmt.Sprintf("<details><summary>%s</summary>", title))
		p.fenced("text", lines)
		p.block("</details>")
	}
}

var (
	// phrase is a word, or the words of a command, of a remedy's flag or of a holder's path, which belong together.
	phrase     = regexp.MustCompile("`whymem [^`]+`|" + `\(?--remedy \S+|\S+(?: -> \S+)*`)
	punctuated = regexp.MustCompile(`^(?:(\()((?:[^()]|\(\))+)(\)[,;]?)|(.+)([,;]))$`)
	// plainWord means nothing to Markdown, wherever it stands but at the start of a line.
	plainWord = regexp.MustCompile(`^["'(]*\+?[\pL\pN]+(?:(?:[',./-]|\+\+'?)[\pL\pN]*)*["')%]*[.,:;?]?$`)
	// linkedWord is one that GitHub would make a link of: a site, an issue or a commit.
	linkedWord = regexp.MustCompile(`(?i)www\.|gh-\d|[0-9a-f]{7}`)
	command    = regexp.MustCompile("^`whymem [^`]+`$")
	listNumber = regexp.MustCompile(`^\d+[.)]$`)
)

// prose is a sentence that may have the job's names in it. Backslashes would not do: GitHub finds @mentions, #123
// and :emoji: after it has parsed the text, everywhere but in code. So each word that is not plain becomes code.
func (p *page) prose(text string) string {
	var out, pending []string
	flush := func() {
		if len(pending) > 0 {
			out, pending = append(out, quoted(strings.Join(pending, " "))), nil
		}
	}
	for i, word := range phrase.FindAllString(p.clipped(text), -1) {
		if !plainWord.MatchString(word) || linkedWord.MatchString(word) || i == 0 && listNumber.MatchString(word) {
			pending = append(pending, word)
			continue
		}
		flush()
		out = append(out, word)
	}
	flush()
	return strings.Join(out, " ")
}

// quoted makes code of some words, less the sentence's own punctuation around them.
func quoted(words string) string {
	if command.MatchString(words) {
		return words
	}
	if parts := punctuated.FindStringSubmatch(words); parts != nil {
		return parts[1] + span(parts[2]+parts[4]) + parts[3] + parts[5]
	}
	return span(words)
}

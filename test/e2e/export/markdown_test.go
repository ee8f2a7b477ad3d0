package export_test

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/view/markdown"
	"whymem/test/harness"
)

var (
	gfm  = goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote), goldmark.WithRendererOptions(html.WithUnsafe()))
	tag  = regexp.MustCompile(`<[^>]*>`)
	code = regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)
	ours = regexp.MustCompile(`^</?(h3|h4|p|ul|li|strong|pre|code( class="language-(text|sh)")?|details|summary)>$`)
	// GitHub makes these into links, pictures and formulas after parsing, wherever they are not in code.
	active = regexp.MustCompile(`(?i)@\w|#\d|gh-\d|:\w+:|\$|www\.|://|[0-9a-f]{7}`)
)

// renderMarkdown returns the HTML, which must have only our own markup in it.
func renderMarkdown(t *testing.T, text string) string {
	t.Helper()
	wantNoControls(t, text)
	if len(text) > 65_536 {
		t.Errorf("%d bytes do not fit in an issue", len(text))
	}
	var out bytes.Buffer
	if err := gfm.Convert([]byte(text), &out); err != nil {
		t.Fatal(err)
	}
	for _, found := range tag.FindAllString(out.String(), -1) {
		if !ours.MatchString(found) {
			t.Fatalf("%s came of:\n%.3000s", found, text)
		}
	}
	if found := active.FindString(code.ReplaceAllString(out.String(), " ")); found != "" {
		t.Fatalf("%q is outside code in:\n%.3000s", found, text)
	}
	return out.String()
}

func TestMarkdownHasWhatAMaintainerNeeds(t *testing.T) {
	t.Parallel()
	page := renderMarkdown(t, exported(t, "report", "--markdown", recorded("lightning_serve")))
	open, folded, _ := strings.Cut(page, "<details>")
	harness.WantText(t, open, "<h3>whymem: garbage that waits", "█", "<h4>1. gc-cycles, +262 MiB", "<code>lightning_serve.py:46</code>",
		"<code>photo = torch.rand(args.size, args.size, 3)</code>", "via <code>torch/nn/modules/linear.py:117</code>",
		"Trainer (a cycle)</code>", "(<code>--remedy gc</code>)")
	harness.WantText(t, folded, "in Trainer.predict", "import lightning", "Python 3.12", "lightning==", "OMP_NUM_THREADS=1")
	harness.WantText(t, renderMarkdown(t, exported(t, "report", "--markdown", withGPUs(t, 2))),
		"gpu-retained", "<summary>2 GPUs</summary>", "cuda:1 (nvidia-smi 1): Tesla T4", "live tensors")
	eachRun(t, func(t *testing.T, run compare.Input) {
		if page := renderMarkdown(t, markdown.Report(run.Report)); strings.Count(page, "<h4>") < len(run.Report.Findings) {
			t.Errorf("a finding is missing:\n%s", page)
		}
	})
}

var markup = []string{
	"`", "`` ` x", "\n```\n# heading\n", "\n~~~\n", "a | b\n-|-\nc|d", `\`, "\\`<b>", "</details><img src=x>", "<!--", "&lt;b&gt;",
	"[link](http://example.com)", "![image](x.png)", "<http://example.com>", "www.example.com", "(www.example.com)", "me@example.com",
	"@octocat", "#123", "org/repo#1", "GH-1", "deadbeef1", ":smile:", "$x$", "**b** _i_ ~~s~~", "[^1]", "[ ] task", "1. item", "2) item",
	"+ item", "- item", "> quote", "---", "(`),", "(--remedy `x`)", "x ->  ` -> ``", "\u00a0", " ", awkward,
}

// filled has some text in every field, so many times over.
func filled(text string, count int) *report.Report {
	texts, place := slices.Repeat([]string{text}, count), ledger.Place{File: text, Line: 1, Function: text, Source: text}
	parts := slices.Repeat([]report.Part{{Name: text, Bytes: 1}}, count)
	site := report.Site{Place: place, Via: &place, Library: text, Symbol: text, Stack: slices.Repeat([]ledger.Place{place}, count)}
	names := map[string]string{}
	for i := range count {
		names[strings.Repeat("x", i)+text] = text
	}
	return &report.Report{
		Headline: text, Notes: texts, Warnings: texts, Footprint: parts, Libraries: parts, Accounts: parts, Phases: parts,
		Job:    report.Job{Command: texts, Versions: names, Environment: names},
		Totals: []report.Point{{Seconds: 1, Bytes: 1}},
		GPUs:   slices.Repeat([]report.GPU{{Name: text, Model: text, Processes: slices.Repeat([]report.GPUProcess{{Command: text}}, count)}}, count),
		Findings: slices.Repeat([]report.Finding{{
			Cause: "spike", Summary: text, Evidence: texts, Holders: texts, Sites: slices.Repeat([]report.Site{site}, count),
			Remedies: slices.Repeat([]report.Remedy{{Text: text}}, count),
		}}, count),
	}
}

func structureOf(page string) string {
	return strings.Join(tag.FindAllString(code.ReplaceAllString(page, ""), -1), "")
}

func FuzzMarkdownKeepsTheJobsTextAsText(f *testing.F) {
	for _, text := range markup {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || len(text) > 200 {
			t.Skip("fields that are empty or long change what is shown")
		}
		want := structureOf(renderMarkdown(t, markdown.Report(filled("plain", 2))))
		if rendered := markdown.Report(filled(text, 2)); structureOf(renderMarkdown(t, rendered)) != want {
			t.Errorf("the text changed the page:\n%s", rendered)
		}
	})
}

func TestMarkdownOfARecordingWithMarkupInIt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lightning_serve", "lmdb_loader"} {
		page := renderMarkdown(t, exported(t, "report", "--markdown", withText(t, name, strings.Join(markup, " "))))
		harness.WantText(t, page, "&lt;/details&gt;&lt;img src=x&gt;", "@octocat #123", `\x1b[31m`)
	}
}

func TestMarkdownFitsInAnIssueWhateverTheJob(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"word ", "😀 a ", "``"} {
		page := renderMarkdown(t, markdown.Report(filled(strings.Repeat(word, 330), 13)))
		harness.WantText(t, page, "<h4>1. spike", "more finding", "Versions and environment")
	}
}

// Package notebook renders a report as a cell's output. That has no script and no style sheet, so it looks the same
// in a notebook that is not trusted, and changes nothing else on the page.
package notebook

import (
	"encoding/base64"
	"fmt"
	"html"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/view/svg"
)

// HTML puts the chart between the headline and the body of the verdict.
func HTML(r *report.Report, body string) string {
	headline := scrub.Text("whymem: " + r.Headline)
	return fmt.Sprintf(`<div><p><strong>%s</strong></p>
<img alt="the kernel's memory, cell by cell" style="max-width:100%%" src="data:image/svg+xml;base64,%s">
<pre style="white-space:pre-wrap;margin:1em 0 0">%s</pre></div>`,
		html.EscapeString(headline), base64.StdEncoding.EncodeToString([]byte(svg.Notebook(r))), html.EscapeString(strings.Trim(body, "\n")))
}

// Package html renders a report as one page that needs nothing else. The page's text is written here, so that it reads
// without JavaScript; the scripts only draw. Everything that came from the job passes through clean, so it stays text.
package html

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"whymem/internal/analysis/report"
)

// Signature begins every page, and tells an earlier report from a file that must not be overwritten.
const Signature = "<!doctype html>\n<html lang=\"en\" data-generator=\"whymem\">"

//go:embed assets templates uplot
var files embed.FS

// templates are parsed on first use, since no other command should pay for them.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
})

// page is what the templates see.
type page struct {
	*report.Report
	Timeline *report.Timeline
	Policy   string
	Style    template.CSS
	Script   template.JS

	Figures        []figure
	Tasks          *ranks
	Ledger, Phased *chart
	Processes      processes
	Devices        []device
	Growth, AtPeak *flame
	Facts          []fact
	Data           drawings
}

// drawings is what the scripts see. An element names its own by the index.
type drawings struct {
	Charts []*chart `json:"charts"`
	Flames []*flame `json:"flames"`
}

// Write writes the page. The same report gives the same bytes.
func Write(out io.Writer, r *report.Report) error {
	style := joined("uplot/uPlot.min.css", "assets/page.css", "assets/figures.css")
	script := "/*\n" + joined("uplot/LICENSE") + "*/\n" +
		joined("uplot/uPlot.iife.min.js", "assets/page.js", "assets/paint.js", "assets/chart.js", "assets/flame.js")
	timeline := r.Timeline()
	p := page{
		Report: r, Timeline: timeline, Policy: policy(style, script), Style: template.CSS(style), Script: template.JS(script),
		Figures: figuresOf(r), Processes: processesOf(timeline), Facts: factsOf(r), Tasks: ranksOf(r),
	}
	p.Ledger, p.Phased = p.Data.addChart(ledgerChart(r)), p.Data.addChart(phaseChart(r))
	for _, gpu := range r.GPUs {
		d := deviceOf(r, gpu)
		p.Data.addChart(d.Chart)
		p.Devices = append(p.Devices, d)
	}
	p.Growth = p.Data.addFlame(flameOf("all findings", timeline.Growth(), nil))
	p.AtPeak = p.Data.addFlame(flameOf("the whole job", timeline.AtPeak(), timeline.Layers))
	return templates().ExecuteTemplate(out, "page.html", p)
}

func (d *drawings) addChart(c *chart) *chart {
	if c != nil {
		c.Index, d.Charts = len(d.Charts), append(d.Charts, c)
	}
	return c
}

func (d *drawings) addFlame(f *flame) *flame {
	if f != nil {
		f.Index, d.Flames = len(d.Flames), append(d.Flames, f)
	}
	return f
}

func joined(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		content, err := files.ReadFile(name)
		if err != nil {
			panic(err) // it was embedded when whymem was built
		}
		all.Write(content)
	}
	// A browser hashes the text after it has done the same.
	return strings.ReplaceAll(all.String(), "\r\n", "\n")
}

// policy lets the browser run this style and this script, and fetch nothing. The icon is a data: address, without
// which a browser would ask the server for one.
func policy(style, script string) string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return base64.StdEncoding.EncodeToString(sum[:])
	}
	return fmt.Sprintf("default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hash(style), hash(script))
}

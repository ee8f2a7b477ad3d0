package text

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func TestACrowdedGPUVerdictIsShortAndSaysWhoHeldTheDevice(t *testing.T) {
	const name, hostile = "cuda:0 (nvidia-smi 3)", "\x1b[2J\nforged"
	lines, timeline := []string{"one", "two", "three"}, []report.Point{{Seconds: 1, Bytes: units.GiB}}
	site := report.Site{Place: ledger.Place{File: "train.py", Line: 1}, Via: &ledger.Place{File: "lib.py"}, Bytes: units.GiB}
	host := report.Finding{
		Cause: "python-retained", Bytes: units.GiB, Evidence: lines, Holders: lines, Sites: []report.Site{site, site},
		Remedies: []report.Remedy{{Text: "one"}, {Text: "two"}},
	}
	device := host
	device.Cause, device.GPUs, device.Bytes, device.IsSizeUnknown = "gpu-stray-context", []string{name}, 0, true
	r := &report.Report{
		Totals: timeline, Findings: []report.Finding{host, device, host, device},
		Notes: slices.Concat([]string{"the job held 1 GiB"}, lines), Warnings: lines,
		GPUs: []report.GPU{{Name: name, Model: hostile, RanOut: true, Totals: timeline, Others: []report.GPUTenant{{Program: hostile}}}},
	}
	verdict := Verdict(r, "job.wm", Style{})
	if strings.Count(verdict, "\n") >= longestVerdict || strings.Count(verdict, "0 ┤") != 2 || !strings.Contains(verdict, "the job held") {
		t.Errorf("want both charts and the first note, in under %d lines:\n%s", longestVerdict, verdict)
	}
	for _, text := range []string{verdict, Full(r, Style{})} {
		if strings.Contains(text, "\x1b") || strings.Contains(text, "\nforged") || strings.Contains(text, "context, 0 B") {
			t.Errorf("has another's text as it came, or an unknown size as 0:\n%s", text)
		}
	}
}

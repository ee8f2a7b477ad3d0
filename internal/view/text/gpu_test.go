package text

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

func TestACrowdedGPUVerdictIsShortAndSaysWhoHeldTheDevice(t *testing.T) {
	const name, hostile = "cuda:0 (nvidia-smi 3)", "\x1b[2J\nforged"
	lines, timeline := []string{"one", "two", "three"}, []diagnose.Point{{Seconds: 1, Bytes: units.GiB}}
	site := diagnose.Site{Place: ledger.Place{File: "train.py", Line: 1}, Via: &ledger.Place{File: "lib.py"}, Bytes: units.GiB}
	host := diagnose.Finding{
		Cause: "python-retained", Bytes: units.GiB, Evidence: lines, Holders: lines, Sites: []diagnose.Site{site, site},
		Remedies: []diagnose.Remedy{{Text: "one"}, {Text: "two"}},
	}
	device := host
	device.Cause, device.GPUs, device.Bytes, device.IsSizeUnknown = "gpu-stray-context", []string{name}, 0, true
	report := &diagnose.Report{
		Timeline: timeline, Findings: []diagnose.Finding{host, device, host, device},
		Notes: slices.Concat([]string{"the job held 1 GiB"}, lines), Warnings: lines,
		GPUs: []diagnose.GPU{{Name: name, Model: hostile, RanOut: true, Timeline: timeline, Others: []diagnose.GPUTenant{{Program: hostile}}}},
	}
	verdict := Verdict(report, "job.wm", Style{})
	if strings.Count(verdict, "\n") >= longestVerdict || strings.Count(verdict, "0 ┤") != 2 || !strings.Contains(verdict, "the job held") {
		t.Errorf("want both charts and the first note, in under %d lines:\n%s", longestVerdict, verdict)
	}
	for _, text := range []string{verdict, Full(report, Style{})} {
		if strings.Contains(text, "\x1b") || strings.Contains(text, "\nforged") || strings.Contains(text, "context, 0 B") {
			t.Errorf("has another's text as it came, or an unknown size as 0:\n%s", text)
		}
	}
}

package diagnose_test

import (
	"fmt"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

func global(module, name string) []record.Link {
	return []record.Link{{Kind: record.ModuleLink, Label: module}, {Edge: name, Type: "list", Length: 9}, {Type: "bytes"}}
}

// keptBy is a line in which each of some cases of one test has left so many KiB under a path.
func keptBy(process int, moment record.Moment, path []record.Link, kib ...int64) record.SuiteLine {
	kept := &record.Kept{Moment: moment, Status: record.Complete, Tests: len(kib)}
	for at, link := range path {
		link.Parent = at
		kept.Links = append(kept.Links, link)
	}
	for at, size := range kib {
		kept.Spans = append(kept.Spans, record.Span{Name: "test_a.py::test_a", Case: fmt.Sprintf("[%d-%d]", process, at), Cases: len(kib)})
		held := record.Held{Source: record.Source{Kind: record.Malloc, Stack: 1}, Reach: record.Rooted, Link: len(path), Bytes: size * units.KiB}
		kept.Held = append(kept.Held, record.SpanHeld{Held: held, Span: at + 1})
	}
	return record.SuiteLine{Process: process, Kept: kept}
}

func judgeSuite(lines ...record.SuiteLine) *report.Suite {
	return diagnose.Suite(&record.Recording{Suite: lines, Frames: record.Frames{1: {ID: 1, File: "/work/shop.py", Line: 7}}})
}

func TestWhatTestsLeaveIsAFindingFromItsThreshold(t *testing.T) {
	cache, nothing := global("shop", "CACHE"), keptBy(1, record.AfterTests, nil)
	died := keptBy(2, record.AtDeath, nil, 8192)
	died.Kept.Status, died.Kept.Held[0].Reach = "", ""
	unsampled := func(kib int64) record.SuiteLine {
		line := keptBy(1, record.AfterTests, nil)
		line.Kept.Unsampled = []record.Unsampled{{Span: record.Span{Name: "test_a"}, Bytes: kib * units.KiB}}
		return line
	}
	for name, c := range map[string]struct {
		lines []record.SuiteLine
		want  string
	}{
		"under 8 MiB":            {[]record.SuiteLine{keptBy(1, record.AfterTests, cache, 4096, 4095)}, ""},
		"8 MiB":                  {[]record.SuiteLine{keptBy(1, record.AfterTests, cache, 4096, 4096)}, "kept"},
		"over two workers":       {[]record.SuiteLine{keptBy(1, record.AfterTests, cache, 4096), keptBy(2, record.AfterTests, cache, 4096)}, "kept"},
		"under two holders":      {[]record.SuiteLine{keptBy(1, record.AfterTests, cache, 4096), keptBy(2, record.AfterTests, global("shop", "OTHER"), 4096)}, ""},
		"seen twice":             {[]record.SuiteLine{keptBy(1, record.BetweenTests, cache, 8192, 8192, 8192), keptBy(1, record.AfterTests, cache, 8192, 8192, 8192)}, "kept"},
		"freed, of three tests":  {[]record.SuiteLine{keptBy(1, record.BetweenTests, cache, 8192, 8192, 8192), nothing}, "freed"},
		"freed, of two":          {[]record.SuiteLine{keptBy(1, record.BetweenTests, cache, 90_000, 90_000), nothing}, ""},
		"freed, a load and more": {[]record.SuiteLine{keptBy(1, record.BetweenTests, cache, 90_000, 256, 256, 256), nothing}, ""},
		"cut short":              {[]record.SuiteLine{keptBy(1, record.BetweenTests, cache, 8192)}, "guess"},
		"a worker died":          {[]record.SuiteLine{died, keptBy(1, record.AfterTests, cache, 9000)}, "kept"},
		"counted, under 32 MiB":  {[]record.SuiteLine{unsampled(32*1024 - 1)}, ""},
		"counted, 32 MiB":        {[]record.SuiteLine{unsampled(32 * 1024)}, "guess"},
	} {
		var got string
		for _, finding := range judgeSuite(c.lines...).Findings {
			switch {
			case finding.IsFreed:
				got += "freed"
			case finding.IsGuess:
				got += "guess"
			default:
				got += "kept"
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPathThroughPytestIsNamedForWhatItIs(t *testing.T) {
	item := []record.Link{{Kind: record.FrameLink, Label: "main"}, {Edge: "item", Type: "Function", Module: "_pytest.python"}}
	below := func(links ...record.Link) []record.Link { return append(item[:2:2], links...) }
	rows := record.Link{Edge: "rows", Type: "bytes"}
	for want, path := range map[string][]record.Link{
		"self -> TestA.rows":   below(record.Link{Edge: "_obj", Type: "method"}, record.Link{Type: "TestA"}, rows),
		"self -> TestB.rows":   below(record.Link{Kind: record.NamespaceLink}, record.Link{Edge: "_instance", Type: "TestB"}, rows),
		"conftest.ERRORS":      {{Kind: record.ModuleLink, Label: "conftest"}, {Edge: "ERRORS", Type: "list"}, {Type: "ExceptionInfo", Module: "_pytest._code", Count: 9}, rows},
		"not counted, output":  below(record.Link{Edge: "_report_sections", Type: "list"}, record.Link{Type: "str"}),
		"not counted, failure": global("sys", "last_traceback"),
		"not counted, config":  {{Kind: record.ModuleLink, Label: "conftest"}, {Edge: "CONFIG", Type: "Config", Module: "_pytest.config", Count: 1}, rows},
	} {
		r := judgeSuite(keptBy(1, record.AfterTests, path, 9000))
		isPytests := len(r.Findings) == 0 && len(r.NotCounted) == 1 && r.NotCounted[0].Kind == report.KeptByPytest
		if strings.HasPrefix(want, "not counted") != isPytests || !isPytests && !strings.HasPrefix(r.Findings[0].Holders[0], want) {
			t.Errorf("%s: got %+v", want, r)
		}
	}
}

func TestAPeakLeavesOutWhatWasOnlyReserved(t *testing.T) {
	for _, c := range []struct {
		maxResident, risen, free, want int64
		isGuess                        bool
	}{
		{maxResident: 900, risen: 100, want: 100},
		{maxResident: 900, risen: 10, free: 40, want: 100},
		{maxResident: 900, risen: 10, free: 39, want: 100, isGuess: true},
		{maxResident: 40, risen: 10, want: 10},
	} {
		peaks := judgeSuite(record.SuiteLine{Process: 1, Peak: &record.TestPeak{
			Span: record.Span{Name: "test_a"}, Bytes: 100 * units.MiB, MaxResident: c.maxResident * units.MiB, Risen: c.risen * units.MiB, Free: c.free * units.MiB,
		}}).Peaks
		if len(peaks) != 1 || peaks[0].Bytes != c.want*units.MiB || peaks[0].IsGuess != c.isGuess {
			t.Errorf("%+v: got %+v", c, peaks)
		}
	}
}

package html

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
)

func render(t *testing.T, r *report.Report) string {
	t.Helper()
	var page bytes.Buffer
	if err := Write(&page, r); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestEveryRecordedCaseGivesOnePageThatAddsUp(t *testing.T) {
	paths, _ := filepath.Glob("../../../test/replay/testdata/*.wm")
	if len(paths) == 0 {
		t.Fatal("found no recordings")
	}
	for _, path := range paths {
		recording, err := record.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		r := load.Report(recording, diagnose.Liveness{})
		page := render(t, r)
		if !strings.HasPrefix(page, Signature) || !strings.Contains(page, "Permission is hereby granted") {
			t.Errorf("%s: the page lacks its signature or uPlot's notice", path)
		}
		if page != render(t, load.Report(recording, diagnose.Liveness{})) {
			t.Errorf("%s: a second page differs from the first", path)
		}
		c := ledgerChart(r)
		for i, total := range c.Total {
			for _, band := range c.Series {
				if band.Line == "" {
					total -= band.Values[i]
				}
			}
			if max(total, -total) > slots { // each band is rounded to a KiB
				t.Fatalf("%s: at %v s, %d KiB is in no band", path, c.Times[i], total)
			}
		}
	}
}

// fill sets every exported field, however deep, so that a new one is tested too.
func fill(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(units.MiB)
	case reflect.Float64:
		v.SetFloat(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), text)
		fill(v.Index(1), text)
	case reflect.Map:
		if _, isText := v.Interface().(map[string]string); isText {
			v.Set(reflect.ValueOf(map[string]string{text: text}))
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field, text)
			}
		}
	default:
	}
}

func TestEveryFieldStaysShortText(t *testing.T) {
	var r report.Report
	const long = 2 * longestText
	fill(reflect.ValueOf(&r).Elem(), "<evil a=\"'>\x1b\u202e\xff"+strings.Repeat("y", long))
	page := render(t, &r)
	if strings.Contains(page, "<evil") || strings.ContainsAny(page, "\x1b\u202e") || !utf8.ValidString(page) {
		t.Error("the page has markup, an escape, a bidirectional override or invalid UTF-8 from the job")
	}
	if !strings.Contains(page, `&lt;evil a=&#34;&#39;&gt;\x1b\u202e\xffyyy`) || strings.Contains(page, strings.Repeat("y", long)) {
		t.Error("the job's text is not shown, or not cut")
	}
}

func TestAnEmptyReportHasAPage(t *testing.T) {
	if page := render(t, &report.Report{}); !strings.Contains(page, "its end was not recorded") || strings.Contains(page, "<figure") {
		t.Errorf("the page lacks the ending, or has a figure of nothing")
	}
}

func TestThinningKeepsPeaksAndFloors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const spans = 50
	for _, samples := range []int{1, 2, spans, 100_003} {
		total, other := make(ledger.Series, samples), make(ledger.Series, samples)
		for i := range total {
			total[i], other[i] = random.Float64(), random.Float64()
		}
		kept := downsample(spans, total, other, nil)
		for _, wanted := range []int{0, samples - 1, total.PeakIndex(), other.PeakIndex(), slices.Index(total, slices.Min(total))} {
			if !slices.Contains(kept, wanted) {
				t.Errorf("of %d samples, number %d is lost", samples, wanted)
			}
		}
		if len(kept) > 3*spans+2 || samples <= spans && len(kept) != samples || !slices.IsSorted(kept) {
			t.Errorf("of %d samples, it keeps %v", samples, kept)
		}
	}
}

func TestALargeFlameGraphLosesOnlyItsSmallestFrames(t *testing.T) {
	var shares []report.Share
	var sum int64
	for i := range 2 * maxFrames {
		stack := []report.Frame{label(units.Count(int64(i % 7))), label(units.Count(int64(i)))}
		shares, sum = append(shares, report.Share{Key: "spike", Stack: stack, Bytes: int64(i + 1)}), sum+int64(i+1)
	}
	frames := flameOf("all", shares, nil).Frames
	if len(frames) != maxFrames || frames[0].Bytes != sum || frames[maxFrames-1].Bytes < maxFrames {
		t.Errorf("%d frames, from %d bytes to %d", len(frames), frames[0].Bytes, frames[len(frames)-1].Bytes)
	}
	for i, frame := range frames[1:] {
		if frame.Parent > i || frames[frame.Parent] != frame.parent {
			t.Fatalf("frame %d comes before its parent, or names another", i+1)
		}
	}
}

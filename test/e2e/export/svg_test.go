package export_test

import (
	"bytes"
	"encoding/xml"
	"image"
	"image/color"
	"image/png"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/svg"
	"whymem/test/harness"
)

type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []element  `xml:",any"`
}

func (e element) attribute(name string) string {
	if at := slices.IndexFunc(e.Attributes, func(a xml.Attr) bool { return a.Name.Local == name }); at >= 0 {
		return e.Attributes[at].Value
	}
	return ""
}

// parseSVG returns the elements by name, and all of the text.
func parseSVG(t *testing.T, picture string) (map[string][]element, string) {
	t.Helper()
	wantNoControls(t, picture)
	var root element
	if err := xml.Unmarshal([]byte(picture), &root); err != nil || root.XMLName.Space != "http://www.w3.org/2000/svg" {
		t.Fatalf("no SVG: %v", err)
	}
	elements, text := map[string][]element{}, ""
	for _, child := range root.Children {
		name := child.XMLName.Local
		if !slices.Contains(strings.Fields("title desc style defs rect path text polygon polyline circle"), name) || name != "defs" && child.Children != nil {
			t.Errorf("an element that we do not write: %+v", child)
		}
		if points := child.attribute("points") + child.attribute("d"); strings.ContainsAny(points, "NI-") {
			t.Errorf("a point is not a number, or off the page: %.200s", points)
		}
		if elements[name] = append(elements[name], child); name == "text" {
			text += child.Text + "\n"
		}
	}
	return elements, text
}

func plotted(t *testing.T, runs ...compare.Input) string {
	t.Helper()
	var out strings.Builder
	if err := svg.Write(&out, runs); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func plot(t *testing.T, recordings ...string) string {
	t.Helper()
	return exported(t, append([]string{"export", "--format", "svg"}, recordings...)...)
}

func TestEveryPlotIsWellFormed(t *testing.T) {
	t.Parallel()
	var all []compare.Input
	eachRun(t, func(t *testing.T, run compare.Input) {
		elements, text := parseSVG(t, plotted(t, run))
		harness.WantText(t, strings.ReplaceAll(text, "\n", " "), run.Report.Headline)
		if hasStack := len(elements["polygon"]) > 0; hasStack != (run.Report.PeakBytes > 0) {
			t.Errorf("%d layers for a peak of %d", len(elements["polygon"]), run.Report.PeakBytes)
		}
		for _, layer := range elements["polygon"] {
			if layer.attribute("fill") == "" {
				t.Errorf("%s has no colour", layer.attribute("data-account"))
			}
		}
		all = append(all, run)
	})
	parseSVG(t, plotted(t, all...))
}

func TestPlotNamesTheLimitTheAccountsAndTheGPUs(t *testing.T) {
	t.Parallel()
	_, text := parseSVG(t, plot(t, stoppedAtLimit(t)))
	harness.WantText(t, text, "the 900 MiB cgroup limit\n", "the cgroup's charge", "summed RSS", "freed, but kept by malloc", "told to stop", "lightning_serve.py:19")
	_, text = parseSVG(t, plot(t, withGPUs(t, 1)))
	harness.WantText(t, text, "cuda:0 (nvidia-smi 0)\n", "live tensors\n", "the device's 16 GiB", "gpu-retained")
	_, text = parseSVG(t, plot(t, withGPUs(t, 4)))
	harness.WantText(t, text, "cuda:3 (nvidia-smi 3)\n")
	_, text = parseSVG(t, plot(t, withText(t, "lightning_serve", awkward), recorded("spot_check")))
	harness.WantText(t, text, "<script", "日本語")
	_, text = parseSVG(t, plot(t, withText(t, "lightning_serve", awkward)))
	harness.WantText(t, text, "<script>alert(1)</script>")
}

func stoppedAtLimit(t *testing.T) string {
	applied := limit.Limit{Kind: limit.Cgroup, Bytes: 900 * units.MiB, Counts: limit.Unreclaimable}
	return edited(t, "lightning_serve", "limited.wm", func(line record.Line) []record.Line {
		switch {
		case line.Header != nil:
			line.Header.Limits = []limit.Limit{applied}
		case line.Sample != nil:
			line.Sample.Charged = line.Sample.Processes[0].Anon + 200*units.MiB
		case line.End != nil:
			return []record.Line{
				{Action: &record.Action{Time: 23.6, Did: record.Relieved, Limit: &applied}},
				{Action: &record.Action{Time: 23.7, Did: record.Signaled, Limit: &applied, Used: 800 * units.MiB, Signal: 15}}, line,
			}
		}
		return []record.Line{line}
	})
}

func TestOverlayTellsRunsApartWithoutColour(t *testing.T) {
	t.Parallel()
	treated := withHeader(t, "lightning_serve", "treated.wm", func(h *record.Header) { h.Remedies = []string{"gc", "trim"} })
	elements, text := parseSVG(t, plot(t, recorded("lightning_serve"), treated, withGPUs(t, 2)))
	harness.WantText(t, text, "lightning_serve.py, no remedy\n", "lightning_serve.py, remedy gc,trim\n", "--fixed, no remedy\n", "all GPUs together", "729 MiB")
	dashes := map[string]bool{}
	for _, line := range elements["polyline"] {
		dashes[line.attribute("stroke-dasharray")] = true
	}
	if len(elements["polyline"]) != 4 || len(dashes) != 3 {
		t.Errorf("%d lines in %d styles, want three on the host and one on the GPUs", len(elements["polyline"]), len(dashes))
	}
}

func TestPlotOfAWeekIsSmallAndKeepsItsSpike(t *testing.T) {
	t.Parallel()
	r := &record.Recording{Processes: map[int]record.Process{1: {ID: 1, PID: 7}}}
	for i := range int64(60_480) {
		r.Samples = append(r.Samples, record.Sample{Time: float64(10 * i), Processes: []record.Usage{{ID: 1, Anon: (1000 + i%7) * units.MiB}}})
	}
	r.Samples[31_234].Processes[0].Anon *= 3
	picture := plotted(t, compare.Input{Report: load.Report(r, diagnose.Liveness{})})
	elements, text := parseSVG(t, picture)
	harness.WantText(t, text, "6 days\n")
	if len(picture) > 100_000 {
		t.Errorf("it has %d bytes", len(picture))
	}
	// The plot is 300 pixels high, and all but the spike lies in its lowest third.
	var heights []float64
	for point := range strings.FieldsSeq(elements["polygon"][0].attribute("points")) {
		_, y, _ := strings.Cut(point, ",")
		heights = append(heights, must(strconv.ParseFloat(y, 64)))
	}
	if height := slices.Max(heights) - slices.Min(heights); height < 250 {
		t.Errorf("the stack is %.0f pixels high", height)
	}
}

func rendered(t *testing.T, picture string) image.Image {
	t.Helper()
	if _, err := exec.LookPath("rsvg-convert"); err != nil {
		t.Skip("needs rsvg-convert, from Debian's librsvg2-bin")
	}
	render := exec.Command("rsvg-convert")
	render.Stdin = strings.NewReader(picture)
	return must(png.Decode(bytes.NewReader(must(render.Output()))))
}

// pixelsOf bounds the pixels that are near a colour, between the plot's axis and its legend.
func pixelsOf(picture image.Image, want color.NRGBA, tolerance int) (bounds image.Rectangle) {
	near := func(a, b uint8) bool { return max(int(a)-int(b), int(b)-int(a)) <= tolerance }
	for y := range picture.Bounds().Dy() {
		for x := 76; x < 610; x++ {
			if got := color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA); near(got.R, want.R) && near(got.G, want.G) && near(got.B, want.B) {
				bounds = bounds.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return bounds
}

func TestRendererDrawsIt(t *testing.T) {
	t.Parallel()
	blue, orange := color.NRGBA{0x00, 0x72, 0xb2, 0xff}, color.NRGBA{0xe6, 0x9f, 0x00, 0xff}
	one := rendered(t, plot(t, recorded("lightning_serve")))
	live, slack := pixelsOf(one, blue, 2), pixelsOf(one, orange, 2)
	if live.Dx() < 200 || slack.Dx() < 200 || slack.Min.Y >= live.Min.Y {
		t.Errorf("live memory covers %v, and the slack above it %v", live, slack)
	}
	if background := color.NRGBAModel.Convert(one.At(8, 200)); background != (color.NRGBA{0xff, 0xff, 0xff, 0xff}) {
		t.Errorf("the background is %v, so a dark page would show through", background)
	}
	two := rendered(t, plot(t, recorded("xarray_loader_fixed"), recorded("xarray_loader")))
	fixed, sick := pixelsOf(two, blue, 8), pixelsOf(two, color.NRGBA{0xd5, 0x5e, 0x00, 0xff}, 8)
	if fixed.Dx() < 200 || sick.Min.Y > fixed.Min.Y-100 {
		t.Errorf("the fixed run covers %v, and the sick one %v", fixed, sick)
	}
}

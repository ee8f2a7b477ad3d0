package browser_test

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"whymem/test/harness"
)

func use(browser context.Context, t *testing.T) {
	recording := replayed("lightning_serve")
	for name, check := range map[string]func(*testing.T, *tab){
		"hover": hover, "touch": touch, "zoom": zoom, "legend": legend, "keyboard": keyboard, "flame": flame, "schemes": schemes,
		"chosen-point": chosenPoint, "drag-out": dragOut, "narrow": narrow,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(browser, t, recording)) })
	}
	t.Run("starts", func(t *testing.T) {
		tab := open(browser, t, replayed("leaf_classifier"))
		share := evaluate[float64](tab, `data.charts[0].starts[0].time / data.charts[0].end`)
		tab.hover(".u-over", share)
		tab.wantText(".near", "started", "leaf_classifier.py:32")
		tab.hover("h1", 0.5)
		x, _ := tab.point(".u-over", share)
		onMark := evaluate[float64](tab, `document.querySelector(".u-over").getBoundingClientRect().bottom + 40`)
		tab.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, onMark))
		tab.settle()
		tab.wantText(".near", "started")
	})
	t.Run("no-scripts", func(t *testing.T) {
		tab, report := newTab(browser, t), harness.Report(t, recording)
		tab.forbidScripts()
		tab.load(render(t, recording))
		finding := report.Findings[0]
		tab.wantText("h1", report.Headline[1:])
		tab.wantText("#timeline", "live objects and buffers", "needs JavaScript")
		tab.wantText("#findings", finding.Summary, finding.Sites[0].Source, finding.Holders[0], finding.Evidence[0], finding.Remedies[0].Text)
		tab.wantText("#footprint", report.Footprint[0].Name)
		tab.wantText("#environment", "torch "+report.Job.Versions["torch"])
		if text := tab.text("body"); strings.Contains(text, "Reset") {
			t.Errorf("a control that does nothing is shown:\n%s", text)
		}
		tab.shoot("light")
	})
}

func hover(t *testing.T, tab *tab) {
	tab.wantText(".moment", "At the peak")
	peak := tab.text(".figures .value")
	tab.wantText(".legend thead", peak)
	tab.hover(".u-over", 0.25)
	if reading := tab.text(".legend thead"); !regexp.MustCompile(`At [5-7][.\d]* s`).MatchString(reading) || strings.Contains(reading, peak) {
		t.Errorf("a quarter into the run, the legend reads %q", reading)
	}
	tab.hover("h1", 0.5)
	tab.wantText(".legend thead", "At the peak", peak)
}

func touch(t *testing.T, tab *tab) {
	tab.do(chromedp.EmulateViewport(phone, 900, chromedp.EmulateTouch))
	tab.settle()
	tab.do(chromedp.TapXY(tab.point(".u-over", 0.25)))
	if tab.settle(); strings.Contains(tab.text(".moment"), "peak") {
		t.Error("a tap does not move the cursor")
	}
}

func zoom(t *testing.T, tab *tab) {
	thirdQuarter := regexp.MustCompile(`^1[23][.\d]* s to (19|20)[.\d]* s$`)
	whole := tab.picture()
	for way, reset := range map[string]func(){
		"Reset":          func() { tab.click("#timeline [data-does=reset]") },
		"a double click": func() { tab.click(".u-over", chromedp.ClickCount(2)) },
	} {
		tab.drag(".u-over", 0.5, 0.75)
		if view := tab.text("#timeline .view"); !thirdQuarter.MatchString(view) || tab.picture() == whole {
			t.Errorf("a drag over the third quarter shows %q", view)
		}
		tab.shoot("zoomed")
		if reset(); tab.text("#timeline .view") != "" || tab.picture() != whole {
			t.Errorf("%s does not bring back the whole run", way)
		}
	}
	tab.click("[data-does=in]")
	tab.click("[data-does=earlier]")
	tab.wantText("#timeline .view", "0 s to 1")
	if tab.click("[data-does=out]"); tab.picture() != whole {
		t.Error("zooming out does not undo zooming in")
	}
}

func chosenPoint(_ *testing.T, tab *tab) {
	tab.do(chromedp.MouseClickXY(tab.point(".u-over", 0.02)))
	tab.hover("#timeline [data-does=in]", 0.5)
	tab.click("#timeline [data-does=in]")
	tab.wantText("#timeline .view", "0.", " s to 13")
}

func dragOut(t *testing.T, tab *tab) {
	left, y := tab.point(".u-over", 0.25)
	right, _ := tab.point(".u-over", 0.5)
	above := evaluate[float64](tab, `document.querySelector(".u-over").getBoundingClientRect().top - 5`)
	held := func(kind input.DispatchMouseEventType, x, y float64) {
		_, err := chromedp.Call(tab.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: kind, X: x, Y: y, Button: "left", Buttons: 1, ClickCount: 1})
		tab.check(err)
	}
	tab.hover(".u-over", 0.25)
	held(input.DispatchMouseEventTypeMousePressed, left, y)
	held(input.DispatchMouseEventTypeMouseMoved, right, y)
	held(input.DispatchMouseEventTypeMouseMoved, right, above)
	held(input.DispatchMouseEventTypeMouseReleased, right, above)
	if tab.settle(); !regexp.MustCompile(` s to 1[23]`).MatchString(tab.text("#timeline .view")) {
		t.Errorf("a drag over the second quarter that ends above the plot shows %q", tab.text("#timeline .view"))
	}
}

func narrow(t *testing.T, tab *tab) {
	tab.do(chromedp.EmulateViewport(phone, 900))
	tab.hover(`#growth .frame[aria-label*="lightning_serve.py:46"]`, 0.5)
	if evaluate[bool](tab, `(({scrollHeight, clientHeight}) => scrollHeight > clientHeight)(document.querySelector("#growth .detail"))`) {
		t.Error("the frame's source is cut off below")
	}
	if evaluate[bool](tab, `[...document.querySelectorAll(".nobr")].some((number) => number.getClientRects().length > 1)`) || tab.count(".nobr") == 0 {
		t.Error("a line's number is broken")
	}
}

func legend(t *testing.T, tab *tab) {
	whole := tab.picture()
	for _, row := range []string{".band:nth-child(2) label", ".line:last-child label"} {
		if tab.click(row); tab.picture() == whole {
			t.Errorf("switching %s changes nothing", tab.text(row))
		}
		if tab.click(row); tab.picture() != whole {
			t.Errorf("switching %s twice changes the chart", tab.text(row))
		}
	}
}

func keyboard(t *testing.T, tab *tab) {
	tabTo := func(selector string) {
		for presses := 0; tab.count(selector+":focus") == 0; presses++ {
			if presses > 60 {
				t.Fatalf("the Tab key does not reach %s", selector)
			}
			tab.do(chromedp.KeyEvent(kb.Tab))
		}
	}
	tabTo(".plot")
	tab.press(kb.Home)
	start := tab.text(".moment")
	if tab.press(kb.ArrowRight); !strings.HasPrefix(start, "At 0") || tab.text(".moment") == start {
		t.Errorf("Home reads %q, and an arrow from there %q", start, tab.text(".moment"))
	}
	tab.press("+", "+", kb.End)
	tab.wantText(".moment", "At 2")
	tab.wantText("#timeline .view", " s to 2")
	if tab.press("0"); tab.text("#timeline .view") != "" {
		t.Error("0 does not reset the zoom")
	}
	tabTo("#growth .frame")
	tab.press(kb.ArrowDown, kb.ArrowDown, kb.ArrowDown, kb.ArrowRight, kb.Enter)
	tab.wantText("#growth .detail", "lightning_serve.py:46", "torch.rand")
	if tab.count("#growth .above") != 3 || tab.count("#growth .frame:focus") != 1 {
		t.Error("Enter does not zoom to the frame, or loses the focus")
	}
	if tab.press(kb.Escape); tab.count("#growth .above") != 0 {
		t.Error("Escape does not reset the flame graph")
	}
}

func flame(t *testing.T, tab *tab) {
	const frame = `#growth .frame[aria-label*="lightning_serve.py:46"]`
	share := func() float64 {
		return evaluate[float64](tab, `document.querySelector(%q).offsetWidth / document.querySelector(".frames").offsetWidth`, frame)
	}
	tab.hover(frame, 0.5)
	tab.wantText("#growth .detail", "main", "photo = torch.rand", "%")
	before := share()
	if tab.click(frame); before > 0.6 || share() < 0.99 {
		t.Errorf("a click takes the frame from %.2f of the width to %.2f", before, share())
	}
	if tab.click("#growth [data-does=reset]"); share() != before {
		t.Errorf("Reset leaves it at %.2f", share())
	}
	tab.click("#growth input")
	tab.press("alloc_cpu")
	tab.wantText("#growth .view", "100%")
	if tab.click("#growth [data-does=reset]"); tab.text("#growth .view") != "" || tab.count("#growth .match") > 0 {
		t.Error("Reset keeps the search")
	}
	tab.click(frame)
	tab.click("#growth input")
	if tab.press("linear.py"); tab.count("#growth .match") == 0 {
		tab.wantText("#growth .view", "matches: 0 B")
	}
	tab.click("#footprint details.drawn summary")
	tab.wantText("#footprint .frames", "the whole job", "allocated by imports")
	tab.shoot("open")
}

func schemes(t *testing.T, tab *tab) {
	isDark := func() bool {
		return evaluate[int](tab, `parseInt(getComputedStyle(document.body).backgroundColor.slice(4))`) < 128
	}
	light := tab.picture()
	if isDark() {
		t.Error("the page is dark on a light system")
	}
	tab.prefer("dark")
	if tab.settle(); !isDark() || tab.picture() == light {
		t.Error("the page or its chart does not follow the system into the dark")
	}
	tab.shoot("wide")
	if tab.click("#theme"); isDark() || tab.picture() != light {
		t.Error("the button does not make it light again")
	}
}

func TestReadmePicture(t *testing.T) {
	if !*readme {
		t.Skip("only `make screenshot` renews docs/report.png")
	}
	const width, largest = 1200, 200_000
	tab := open(startBrowser(t), t, replayed("lightning_serve"))
	tab.do(chromedp.EmulateViewport(width, 900))
	tab.settle()
	tab.do(chromedp.EmulateViewport(width, evaluate[int64](tab, `document.querySelector("#processes").offsetTop - 1`)))
	tab.settle()
	picture, err := chromedp.Run(tab.ctx, chromedp.CaptureScreenshot())
	if tab.check(err); len(picture) > largest {
		t.Fatalf("the picture takes %d bytes", len(picture))
	}
	harness.Write(t, filepath.Join(harness.Root(), "docs"), "report.png", string(picture))
}

package browser_test

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"whymem/test/harness"
)

const (
	desktop, phone = 1280, 360
	// patience is how long a tab may take on a busy machine. Only a failing test waits for it.
	patience = 2 * time.Minute
)

// tab is an open page. Its test fails if it writes to the console, throws, opens a dialog or requests anything.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(browser context.Context, t *testing.T) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser)
	ctx, cancel := context.WithTimeout(ctx, patience)
	var lock sync.Mutex
	var complaints []string
	tab := &tab{t, ctx}
	tab.check(chromedp.Listen(ctx, func(event any) {
		if complaint := complaintOf(event); complaint != "" {
			lock.Lock()
			defer lock.Unlock()
			complaints = append(complaints, complaint)
		}
	}))
	t.Cleanup(func() {
		cancel()
		closeTab()
		lock.Lock()
		defer lock.Unlock()
		for _, complaint := range complaints {
			t.Error(complaint)
		}
	})
	tab.do(chromedp.EmulateViewport(desktop, 900))
	tab.prefer("light")
	return tab
}

func complaintOf(event any) string {
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		return fmt.Sprintf("thrown: %s %+v", event.ExceptionDetails.Text, event.ExceptionDetails.Exception)
	case *runtime.EventConsoleAPICalled:
		return fmt.Sprintf("the page called console.%s", event.Type)
	case *log.EventEntryAdded:
		return "logged: " + event.Entry.Text
	case *page.EventJavascriptDialogOpening:
		return "a dialog: " + event.Message
	case *network.EventRequestWillBeSent:
		if address := event.Request.URL; !strings.HasPrefix(address, "file:") || path.Base(address) != "report.html" {
			return "a request for " + address
		}
	}
	return ""
}

func open(browser context.Context, t *testing.T, recording string) *tab {
	t.Helper()
	tab := newTab(browser, t)
	tab.load(render(t, recording))
	return tab
}

func (b *tab) load(page string) {
	b.t.Helper()
	if *shots != "" {
		harness.Write(b.t, mkdir(b.t, *shots), path.Base(b.t.Name())+".html", string(read(b.t, page)))
	}
	b.do(chromedp.Navigate("file://" + page))
}

func (b *tab) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	b.check(err)
}

func (b *tab) forbidScripts() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	b.check(err)
}

func evaluate[T any](b *tab, format string, arguments ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, arguments...), chromedp.EvalAwaitPromise))
	b.check(err)
	return value
}

// settle returns once what the last input set off has been drawn.
func (b *tab) settle() {
	b.t.Helper()
	evaluate[bool](b, `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
}

// text is what a reader sees of the first element that matches.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector(%q).innerText`, selector)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%q).length`, selector)
}

func (b *tab) wantText(selector string, wanted ...string) {
	b.t.Helper()
	for _, part := range wanted {
		if text := b.text(selector); !strings.Contains(text, part) {
			b.t.Errorf("%s does not say %q, but:\n%s", selector, part, text)
		}
	}
}

// point scrolls to an element, and returns the place at a share of its width, half way down.
func (b *tab) point(selector string, share float64) (x, y float64) {
	b.t.Helper()
	evaluate[bool](b, `document.querySelector(%q).scrollIntoView({block: "center"}), true`, selector)
	b.settle()
	box := evaluate[struct{ X, Y, Width, Height float64 }](b, `document.querySelector(%q).getBoundingClientRect().toJSON()`, selector)
	return box.X + share*box.Width, box.Y + box.Height/2
}

func (b *tab) hover(selector string, share float64) {
	b.t.Helper()
	x, y := b.point(selector, share)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.settle()
}

func (b *tab) click(selector string, options ...chromedp.MouseOption) {
	b.t.Helper()
	x, y := b.point(selector, 0.5)
	b.do(chromedp.MouseClickXY(x, y, options...))
	b.settle()
}

func (b *tab) drag(selector string, from, to float64) {
	b.t.Helper()
	left, y := b.point(selector, from)
	right, _ := b.point(selector, to)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, left, y), chromedp.DragAndDropXY(left, y, right, y, 3))
	b.settle()
}

func (b *tab) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		b.do(chromedp.KeyEvent(key))
		b.settle()
	}
}

// picture is a digest of the main chart's pixels.
func (b *tab) picture() int {
	b.t.Helper()
	return evaluate[int](b, `[...document.querySelector(".plot canvas").toDataURL()].reduce((sum, c) => sum * 31 + c.charCodeAt() | 0, 0)`)
}

// inspect checks what must hold of any page, wide in the light and narrow in the dark.
func (b *tab) inspect() {
	b.t.Helper()
	for _, view := range []struct {
		width  int64
		scheme string
	}{{phone, "dark"}, {desktop, "light"}} {
		b.prefer(view.scheme)
		b.do(chromedp.EmulateViewport(view.width, 900))
		b.settle()
		if width := evaluate[int64](b, `document.documentElement.scrollWidth`); width > view.width {
			b.t.Errorf("the page is %d pixels wide in a window of %d", width, view.width)
		}
		if charts, drawn := b.count(".chart"), b.count(".plot canvas"); drawn != charts {
			b.t.Errorf("%d of %d charts are drawn", drawn, charts)
		}
		b.shoot(view.scheme)
	}
	text := evaluate[string](b, `document.querySelector("main").textContent`)
	for _, slip := range []string{"NaN", "undefined", "<nil>", "%!", "ZgotmplZ", "Infinity", "0xc0"} {
		if strings.Contains(text, slip) {
			b.t.Errorf("the page says %q", slip)
		}
	}
}

func (b *tab) shoot(name string) {
	b.t.Helper()
	if *shots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		b.check(err)
		harness.Write(b.t, *shots, path.Base(b.t.Name())+"-"+name+".png", string(picture))
	}
}

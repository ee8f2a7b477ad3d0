// Package browser_test opens the pages of report --html in a real Chromium.
package browser_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"whymem/test/harness"
)

var (
	shots  = flag.String("shots", "", "keep each page and its screenshots in this folder")
	readme = flag.Bool("readme", false, "renew docs/report.png")
)

func TestMain(m *testing.M) {
	// The harness works in the nearest module, which must be whymem's and not this one.
	if err := os.Chdir("../../.."); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	harness.Main(m)
}

// TestInChromium shares one browser, whose start costs more than most of the tests.
func TestInChromium(t *testing.T) {
	browser := startBrowser(t)
	for name, test := range map[string]func(context.Context, *testing.T){
		"use": use, "recorded": recordedCases, "live": liveJobs, "attached": attachedJob, "gpus": gpus, "ranks": ranks,
		"text-stays-text": textStaysText, "week": week, "cgroup": cgroupLine,
	} {
		t.Run(name, func(t *testing.T) { test(browser, t) })
	}
}

func findChromium() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither chromium, chromium-browser nor google-chrome is on PATH")
}

// startBrowser starts a Chromium that ends with the test.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	path, err := findChromium()
	if err != nil {
		t.Skip(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true), chromedp.Flag("disable-lcd-text", true),
		chromedp.Flag("renderer-process-limit", "1"),
		// Chromium will not start its sandbox as root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	browser, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("start %s: %v", path, err)
	}
	return browser
}

func replayed(name string) string {
	return filepath.Join(harness.Root(), "test/replay/testdata", name+".wm")
}

// render returns the path of a recording's page.
func render(t *testing.T, recording string) string {
	t.Helper()
	page := filepath.Join(t.TempDir(), "report.html")
	if result := harness.Whymem(t, "", "report", "--html", page, recording); result.Code != 0 {
		t.Fatalf("no page: %+v", result)
	}
	return page
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func mkdir(t *testing.T, folder string) string {
	t.Helper()
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	return folder
}

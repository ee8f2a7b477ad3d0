package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

func TestHTMLReplacesOnlyItsOwnPages(t *testing.T) {
	t.Parallel()
	folder, recording := t.TempDir(), filepath.Join(harness.Root(), "test/replay/testdata/format1.wm")
	content := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	page := harness.Whymem(t, folder, "report", "--html", "-", recording).Stdout
	harness.WantText(t, page, "<!doctype html>", "native-retained", "</html>")

	earlier := harness.Write(t, folder, "earlier.html", page[:1000])
	for _, path := range []string{filepath.Join(folder, "new.html"), earlier, harness.Write(t, folder, "empty", "")} {
		result := harness.Whymem(t, folder, "report", "--json", "--html", path, recording)
		harness.Decode(t, result, &report.Report{})
		if harness.WantText(t, result.Stderr, "wrote "+path); content(path) != page {
			t.Errorf("%s is not the page that stdout got", path)
		}
	}

	link := filepath.Join(folder, "link.html")
	if err := os.Symlink(harness.Write(t, folder, "job", content(recording)), link); err != nil {
		t.Fatal(err)
	}
	for path, says := range map[string]string{
		harness.Write(t, folder, "index.html", "<!doctype html>\n<html>mine"): "is not a report of whymem's",
		harness.Write(t, folder, "job.wm", content(recording)):                "never overwrites",
		link:   "never overwrites",
		folder: "it is a folder",
		filepath.Join(folder, "missing/report.html"): "does not exist",
	} {
		before := content(path)
		result := harness.Whymem(t, folder, "report", "--html", path, recording)
		if harness.WantText(t, result.Stderr, says); result.Code != 1 || content(path) != before {
			t.Errorf("%s was changed, or the status is %d", path, result.Code)
		}
	}
	harness.WantText(t, harness.Whymem(t, folder, "report", "--html", "/dev/full", recording).Stderr, "no space left")
	harness.WantText(t, harness.Whymem(t, folder, "report", "--html", "-", "--json", recording).Stderr, "takes stdout")
	harness.WantText(t, harness.Whymem(t, folder, "report", "--html=", recording).Stderr, "needs a file's name")
	harness.WantText(t, harness.Whymem(t, folder, "report", "--html", "never.html", "index.html").Stderr, "is not a whymem recording")
	if entries, _ := os.ReadDir(folder); len(entries) != 7 || strings.HasPrefix(entries[0].Name(), ".") {
		t.Errorf("a failure left a file among %v", entries)
	}
}

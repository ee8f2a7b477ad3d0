package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/record"
)

var (
	importFrom = flag.String("import", "", "replace the committed recordings with those in this `folder`")
	prefix     = flag.String("prefix", "", "the `folder` of the Python environment that they ran in")
)

// pythonFolder finds the environments of the cases that pin their own, and the Pythons that those come from.
var pythonFolder = regexp.MustCompile(`"/[^" ]*?/(lib/python3|lib/libpython|bin/python)`)

// TestImport is how `make recordings` brings in new recordings, less the paths and names of the machine.
func TestImport(t *testing.T) {
	if *importFrom == "" {
		t.Skip("runs only for `make recordings`")
	}
	cases, err := filepath.Abs(casesFolder)
	if err != nil {
		t.Fatal(err)
	}
	paths := strings.NewReplacer(*prefix, "/opt/env", cases, "/src")
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	for _, job := range readTruth(t) {
		packed, err := os.ReadFile(filepath.Join(*importFrom, job.Name+".wm"))
		if errors.Is(err, fs.ErrNotExist) {
			continue // not among the cases that were asked for
		} else if err != nil {
			t.Fatal(err)
		}
		lines, err := decoder.DecodeAll(packed, nil)
		if err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		writer := record.NewWriter(&out)
		for encoded := range strings.Lines(pythonFolder.ReplaceAllString(paths.Replace(string(lines)), `"/opt/env/$1`)) {
			var line record.Line
			if err := json.Unmarshal([]byte(encoded), &line); err != nil {
				t.Fatal(err)
			}
			if header := line.Header; header != nil {
				header.Host, header.Folder, header.Boot = "node", "/src", ""
				header.Kernel, _, _ = strings.Cut(header.Kernel, "-")
			}
			writer.Add(line)
		}
		if err := writer.Flush(); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join("testdata", job.Name+".wm"), out.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

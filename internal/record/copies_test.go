package record

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // a buffer takes all
	_ = w.Close()
	return out.Bytes()
}

// soundCopies is soundFrames as it was written, and decompressed.
func soundCopies(t *testing.T) (original, text []byte) {
	t.Helper()
	original = slices.Concat(soundFrames(t)...)
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	text, err := decoder.DecodeAll(original, nil)
	if err != nil {
		t.Fatal(err)
	}
	return original, text
}

func TestACopyReadsAsItsOriginal(t *testing.T) {
	original, text := soundCopies(t)
	edited := []byte(byteOrderMark + strings.ReplaceAll(string(text), "\n", "\r\n"))
	for name, content := range map[string][]byte{
		"gzipped":         gzipped(original),
		"gzipped twice":   gzipped(gzipped(original)),
		"text":            text,
		"gzipped text":    gzipped(text),
		"edited":          edited,
		"gzipped edited":  gzipped(edited),
		"blank lines":     slices.Concat(edited, []byte("\r\n\n")),
		"no last newline": bytes.TrimSpace(text),
	} {
		for _, in := range []io.Reader{bytes.NewReader(content), iotest.OneByteReader(bytes.NewReader(content))} {
			r, err := Read(in)
			if diff := cmp.Diff(mustRead(t, original), r); err != nil || diff != "" {
				t.Errorf("%s: %v\n%s", name, err, diff)
			}
		}
	}
}

func TestACopyCutAtEveryByte(t *testing.T) {
	original, text := soundCopies(t)
	for name, content := range map[string][]byte{"gzipped": gzipped(original), "text": text, "gzipped text": gzipped(text)} {
		var last *Recording
		for kept := len(`{"header":`); kept < len(content); kept++ {
			r, err := read(content[:kept])
			isBetweenLines := name == "text" && (content[kept] == '\n' || content[kept-1] == '\n')
			switch {
			case err != nil && (last != nil || !strings.Contains(err.Error(), "cut off")):
				t.Fatalf("%s, %d bytes: %v", name, kept, err)
			case err != nil:
			case r.Damaged != 0 || r.Truncated == (r.IsComplete() || isBetweenLines) || last != nil && len(r.Samples) < len(last.Samples):
				t.Fatalf("%s, %d bytes: got %+v", name, kept, r)
			}
			last = r
		}
		if last == nil || len(last.Samples) != sampleCount {
			t.Errorf("%s without its last byte: got %+v", name, last)
		}
	}
}

func TestASpoiltLineOfTextCostsThatLine(t *testing.T) {
	_, text := soundCopies(t)
	r := mustRead(t, bytes.Replace(text, []byte(`{"sample":{"t":2`), []byte("[removed]"), 1))
	if len(r.Samples) != sampleCount-1 || r.Damaged == 0 || !r.IsComplete() {
		t.Errorf("got %+v", r)
	}
}

func TestRefusalsOfCopies(t *testing.T) {
	original, text := soundCopies(t)
	flipped := func(data []byte, at int) []byte { data[at] ^= 1; return data }
	for name, c := range map[string]struct {
		content []byte
		says    string
	}{
		"gzip of nothing":   {gzipped(nil), "is not a whymem recording"},
		"gzip of a log":     {gzipped([]byte("hello\n")), "is not a whymem recording"},
		"other JSON lines":  {[]byte(`{"text":"hello"}` + "\n"), "is not a whymem recording"},
		"damaged gzip":      {flipped(gzipped(original), 60), "is a damaged gzip file"},
		"a wrong checksum":  {flipped(gzipped(text), len(gzipped(text))-6), "is a damaged gzip file"},
		"UTF-16":            {[]byte("\xff\xfe{\x00\"\x00"), "is UTF-16 text"},
		"indented":          {[]byte("{\n  \"header\": {}\n}\n"), "indented JSON"},
		"two joined":        {slices.Concat(gzipped(original), gzipped(original)), "more than one recording"},
		"newer":             {[]byte(`{"header":{"format":2}}` + "\n"), "upgrade whymem"},
		"a bomb":            {gzipped(slices.Concat(text, bytes.Repeat(append(make([]byte, 1<<20), '\n'), 3*freeText>>20))), "times its size"},
		"a line has no end": {slices.Concat(text, make([]byte, maxFrame+1)), "has a line of over 16 MiB"},
	} {
		if _, err := read(c.content); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}

func TestOtherJSONLinesAreNotReadToTheirEnd(t *testing.T) {
	corpus := strings.NewReader(strings.Repeat(`{"text":"hello"}`+"\n", longestLostStart))
	if _, err := Read(corpus); err == nil || corpus.Len() == 0 {
		t.Errorf("got %v, with %d bytes unread", err, corpus.Len())
	}
}

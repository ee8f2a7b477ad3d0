package record

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// On its way to a bug report a recording may be decompressed, saved by an editor, gzipped, or all three.

const gzipMagic, byteOrderMark = "\x1f\x8b", "\xef\xbb\xbf"

// An upload may gzip a gzipped file again. The bound is for a file that unpacks to itself.
const maxGzipLayers = 2

var (
	errCutAtStart = errors.New("is cut off before its first sample; copy it again, or run the job again")
	errUTF16      = errors.New("is UTF-16 text, as PowerShell's > writes; save it as UTF-8, or name the file as whymem wrote it")
	errIndented   = errors.New("is not a whymem recording: it is indented JSON, as jq and report --json print; name the file as whymem wrote it")
)

// content reads what a file holds, without any gzip around it.
type content struct {
	*bufio.Reader
	// isText is set for JSON lines, and otherwise it is frames.
	isText bool
}

// openContent returns nil while the file is empty.
func openContent(file io.Reader) (*content, error) {
	c := &content{Reader: bufio.NewReader(file)}
	if _, err := c.Peek(1); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, readFailure(err)
	}
	for layer := 0; layer < maxGzipLayers && c.beginsWith(gzipMagic); layer++ {
		unzipped, err := gzip.NewReader(c.Reader)
		if err != nil {
			return nil, readFailure(err)
		}
		c.Reader = bufio.NewReader(unzipped)
	}
	if c.beginsWith(byteOrderMark) {
		_, _ = c.Discard(len(byteOrderMark)) // they are in the buffer
	}
	switch {
	case c.beginsWith("\xff\xfe{"), c.beginsWith("\xfe\xff\x00{"):
		return nil, errUTF16
	case c.beginsWith("{\n"), c.beginsWith("{\r\n"):
		return nil, errIndented
	}
	c.isText = c.beginsWith(`{"`)
	return c, nil
}

// beginsWith leaves an error to the next read.
func (c *content) beginsWith(prefix string) bool {
	start, _ := c.Peek(len(prefix))
	return string(start) == prefix
}

// readFailure completes a sentence about the file. Damage to a gzip stream spoils all that follows, and may show only
// in the checksum at its end, so none of it is believed.
func readFailure(err error) error {
	var corrupt flate.CorruptInputError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutAtStart
	case errors.As(err, &corrupt), errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("is a damaged gzip file (%w); copy it again, or gzip the original again", err)
	default:
		return fmt.Errorf("cannot be read: %w", err)
	}
}

// readText is readFrames for a decompressed recording. It returns the start of the next line.
func (f *Follower) readText(data []byte, isAtEnd bool) (rest []byte, err error) {
	whole := bytes.LastIndexByte(data, '\n') + 1
	if isAtEnd && whole < len(data) {
		if _, err := f.parse(data[whole:]); err == nil {
			whole = len(data) // an editor dropped the last newline
		}
	}
	f.unpacked += int64(whole)
	switch {
	case f.isBomb():
		return nil, errBomb
	case len(data)-whole > maxFrame:
		return nil, errLongLine
	}
	f.text = bytes.ReplaceAll(data[:whole], []byte("\r\n"), []byte("\n"))
	if err := f.readLines(); err != nil {
		return nil, err
	}
	if !f.HasBegun() {
		f.lost += int64(whole) // so that a large file of other JSON lines is not read to its end
	}
	return data[whole:], nil
}

// countingReader counts the bytes of the file itself.
type countingReader struct {
	io.Reader
	count int64
}

func (r *countingReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.count += int64(n)
	return n, err
}

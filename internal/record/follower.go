package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Follower reads a recording while it is written, each byte once.
type Follower struct {
	*Recording
	// Changes counts the lines that were more than heartbeats.
	Changes int

	file countingReader
	// content is nil until the file has a byte.
	content *content
	// pending is the start of a frame whose end has not been read. lost counts the bytes before it that were no frame,
	// which count as damage if a frame follows, and otherwise as a file that was cut short.
	pending        []byte
	lost, unpacked int64
	decoder        *zstd.Decoder
	text           []byte
	fast           fastReader
	builder        builder
}

// Follow returns a follower that has read nothing yet, and is Lean. After an io.EOF, in may give more.
func Follow(in io.Reader) *Follower { return follow(in, Lean) }

func follow(in io.Reader, budget MemoryBudget) *Follower {
	// These options are valid, and a decoder of one goroutine needs no closing.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
	r := newRecording(budget)
	return &Follower{Recording: r, file: countingReader{Reader: in}, decoder: decoder, builder: newBuilder(r)}
}

// CatchUp takes in what has been added since the last call. Its errors complete a sentence about the file.
func (f *Follower) CatchUp() error {
	err := f.readOn()
	shared := min(len(f.pending), len(frameMagic))
	if err == nil && !f.HasBegun() && !bytes.Equal(f.pending[:shared], frameMagic[:shared]) {
		return ErrNotRecording
	}
	return err
}

func (f *Follower) readOn() (err error) {
	const step = 64 << 10
	if f.content == nil {
		f.content, err = openContent(&f.file)
		if f.content == nil {
			return err
		}
	}
	readContent := f.readFrames
	if f.content.isText {
		readContent = f.readText
	}
	for isAtEnd := false; !isAtEnd; {
		f.pending = slices.Grow(f.pending, step)
		held := len(f.pending)
		n, err := f.content.Read(f.pending[held : held+step])
		isCut := errors.Is(err, io.ErrUnexpectedEOF) // a gzip stream
		if err != nil && !errors.Is(err, io.EOF) && !isCut {
			return readFailure(err)
		}
		isAtEnd = n == 0
		rest, err := readContent(f.pending[:held+n], isAtEnd)
		f.pending, f.Truncated = append(f.pending[:0], rest...), len(rest) > 0 || isCut && !f.IsComplete()
		switch {
		case !f.HasBegun() && (f.lost+f.Damaged > longestLostStart || errors.Is(err, errLargeFrame) || errors.Is(err, errLongLine)):
			return ErrNotRecording
		case err != nil:
			return err
		case isAtEnd && isCut && !f.HasBegun():
			return errCutAtStart
		}
	}
	return nil
}

// readFrames returns what may be the start of the next frame.
func (f *Follower) readFrames(data []byte, isAtEnd bool) (rest []byte, err error) {
	for len(data) > 0 {
		frame := measureFrame(data)
		isSound, err := f.unpack(data, frame)
		if isSound {
			f.Damaged, f.lost = f.Damaged+f.lost, 0
			data, err = data[frame.length:], f.readLines()
		}
		switch {
		case err != nil:
			return nil, err
		case isSound:
			continue
		case frame.isCut && !isAtEnd:
			return data, nil
		}
		next := bytes.Index(data[1:], frameMagic) + 1
		switch {
		case next == 0 && frame.isCut:
			return data, nil
		case next == 0:
			next = max(len(data)-len(frameMagic), 1) // the next read may complete a magic number
		}
		data, f.lost = data[next:], f.lost+int64(next)
	}
	return nil, nil
}

// unpack reports whether the frame at the start of data is sound, and its text is then in f.text.
func (f *Follower) unpack(data []byte, frame extent) (isSound bool, err error) {
	if frame.isTooLarge {
		return false, errLargeFrame
	}
	if frame.length == 0 || frame.claimsTooMuch {
		return false, nil
	}
	f.text, err = f.decoder.DecodeAll(data[:frame.length], f.text[:0])
	// A frame that fails has cost its time too.
	f.unpacked += int64(max(len(f.text), frame.length))
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded) && frame.maxText > maxFrame:
		return false, errLargeFrame
	case f.isBomb():
		return false, errBomb
	default:
		return err == nil, nil
	}
}

func (f *Follower) isBomb() bool { return f.unpacked > freeText+maxRatio*f.file.count }

func (f *Follower) readLines() error {
	for encoded := range bytes.Lines(f.text) {
		if encoded[0] == '\n' {
			continue // an editor's
		}
		line, err := f.parse(encoded)
		switch {
		case errors.Is(err, errLargeLine):
			return err
		case line.Header != nil && line.Header.Format > Format: // a newer header may not fit ours, and still says what it is
			return fmt.Errorf("has format %d, and this whymem reads up to %d; upgrade whymem", line.Header.Format, Format)
		case line.Header != nil && f.HasBegun():
			// IDs and times start again, so reading on would mix two jobs into one.
			return errors.New("holds more than one recording, as an archive does; name one of the original files")
		case err != nil && f.Header.Format == 0 && f.Damaged == 0:
			return ErrNotRecording
		case err != nil:
			f.Damaged += int64(len(encoded))
		case line.Tick != nil:
			f.Add(line)
		default:
			f.Changes++
			if err := f.builder.add(line); err != nil {
				return err
			}
		}
	}
	return nil
}

var errNoLine = errors.New("no line of a recording")

func (f *Follower) parse(encoded []byte) (Line, error) {
	switch {
	case hasTooManyItems(encoded):
		return Line{}, errLargeLine
	case encoded[0] != '{':
		return Line{}, errNoLine
	}
	line, ok := f.fast.line(encoded)
	var err error
	if !ok {
		var slow Line // apart, so that the fast way leaves no garbage
		err = json.Unmarshal(encoded, &slow)
		line = slow
	}
	if err == nil && !line.isPossible() {
		err = errNoLine
	}
	return line, err
}

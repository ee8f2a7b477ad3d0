package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
)

// Limits on what is read, far above a week's recording, so that a wrong file cannot take the reader's memory.
const (
	maxFile = 1 << 30
	maxText = 2 << 30
	// A file with no frame in its first bytes is refused unread. This allows for some lost blocks of a disk.
	longestLostStart = 64 << 10
)

var frameMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// ErrNotRecording is returned for a file that has neither a header nor a sample.
var ErrNotRecording = errors.New("is not a whymem recording; make one with: whymem run -o FILE -- COMMAND")

var errTooLarge = errors.New("is over 1 GiB, which no recording is")

// Recording is a whole recording, in memory.
type Recording struct {
	Header    Header
	Frames    Frames
	Processes map[int]Process
	Files     map[int]File
	Packages  map[string]string
	Samples   []Sample
	Blames    []Blame
	Censuses  []Census
	GPU       GPU
	Actions   []Action
	Cells     []Cell
	// Refusal is the last one.
	Refusal   *Refusal
	LastTick  Tick
	End       *End
	Departure *Departure
	// Damaged counts the bytes that could not be read. Truncated means that the file stops within a frame.
	Damaged   int64
	Truncated bool
}

// Open reads the recording at path.
func Open(path string) (*Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recording, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return recording, nil
}

// Read reads a recording, and all that is sound of a damaged one. Its errors complete a sentence about the file.
func Read(in io.Reader) (*Recording, error) {
	start, err := io.ReadAll(io.LimitReader(in, longestLostStart))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(start) == 0:
		return nil, errors.New("is empty: nothing was recorded in it; run the job again")
	case !bytes.Contains(start, frameMagic):
		return nil, ErrNotRecording
	}
	data, err := io.ReadAll(io.MultiReader(bytes.NewReader(start), io.LimitReader(in, maxFile)))
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if len(data) > maxFile {
		return nil, errTooLarge
	}
	r := newRecording()
	rest, err := r.readFrames(data)
	if err != nil {
		return nil, err
	}
	if r.Truncated = len(rest) > 0; !r.HasBegun() {
		if bytes.HasPrefix(data, frameMagic) && frameLength(data) == 0 && r.Damaged == 0 {
			return nil, errors.New("is cut off before its first sample; copy it again, or run the job again")
		}
		return nil, ErrNotRecording
	}
	return r, nil
}

func newRecording() *Recording {
	return &Recording{Frames: Frames{}, Processes: map[int]Process{}, Files: map[int]File{}, Packages: map[string]string{}}
}

// readFrames returns what follows the last whole frame.
func (r *Recording) readFrames(data []byte) (rest []byte, err error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	defer decoder.Close()
	var text []byte
	var fast fastReader
	for total := 0; len(data) > 0; {
		length := frameLength(data)
		if length > 0 {
			text, err = decoder.DecodeAll(data[:length], text[:0])
		}
		if length == 0 || err != nil {
			next := bytes.Index(data[1:], frameMagic) + 1
			if next == 0 {
				return data, nil
			}
			r.Damaged += int64(next)
			data = data[next:]
			continue
		}
		if total += len(text); total > maxText {
			return nil, errors.New("unpacks to over 2 GiB, which no recording does")
		}
		if err := r.readLines(text, &fast); err != nil {
			return nil, err
		}
		data = data[length:]
	}
	return nil, nil
}

// frameLength walks the block headers of the zstd frame at the start of data (RFC 8878). It is 0 if there is none.
func frameLength(data []byte) int {
	const runLengthBlock, checksumBytes = 1, 4
	var header zstd.Header
	if header.Decode(data) != nil || header.Skippable {
		return 0
	}
	at := header.HeaderSize
	for last := false; !last; {
		if at+3 > len(data) {
			return 0
		}
		block := int(data[at]) | int(data[at+1])<<8 | int(data[at+2])<<16
		size := block >> 3
		if block>>1&3 == runLengthBlock {
			size = 1
		}
		at, last = at+3+size, block&1 != 0
	}
	if header.HasCheckSum {
		at += checksumBytes
	}
	if at > len(data) {
		return 0
	}
	return at
}

func (r *Recording) readLines(text []byte, fast *fastReader) error {
	for encoded := range bytes.Lines(text) {
		if line, ok := fast.line(encoded); ok {
			r.Add(line)
			continue
		}
		var line Line
		err := json.Unmarshal(encoded, &line)
		// A newer header may not fit ours, and still says what it is.
		if line.Header != nil && line.Header.Format > Format {
			return fmt.Errorf("has format %d, and this whymem reads up to %d; upgrade whymem", line.Header.Format, Format)
		}
		switch {
		case line.Header != nil && r.HasBegun():
			// IDs and times start again, so reading on would mix two jobs into one.
			return errors.New("holds more than one recording, as an archive does; name one of the original files")
		case err == nil:
			r.Add(line)
		case r.Header.Format == 0 && r.Damaged == 0:
			return ErrNotRecording
		default:
			r.Damaged += int64(len(encoded))
		}
	}
	return nil
}

// Add takes in one line.
func (r *Recording) Add(line Line) {
	switch {
	case line.Tick != nil:
		r.LastTick = *line.Tick
	case line.Header != nil:
		r.Header = *line.Header
	case line.Frame != nil:
		r.Frames[line.Frame.ID] = *line.Frame
	case line.Process != nil:
		r.Processes[line.Process.ID] = *line.Process
	case line.File != nil:
		r.Files[line.File.ID] = *line.File
	case line.Package != nil:
		r.Packages[line.Package.Name] = line.Package.Version
	case line.Sample != nil:
		if len(r.Samples) == 0 || line.Sample.Time >= r.Samples[len(r.Samples)-1].Time {
			r.Samples = append(r.Samples, *line.Sample)
		}
	case line.Blame != nil:
		r.Blames = append(r.Blames, *line.Blame)
	case line.Census != nil:
		r.Censuses = append(r.Censuses, *line.Census)
	case line.GPU != nil:
		r.GPU.add(*line.GPU)
	case line.Refusal != nil:
		r.Refusal = line.Refusal
	case line.Cell != nil:
		r.addCell(*line.Cell)
	case line.Action != nil:
		r.Actions = append(r.Actions, *line.Action)
	case line.End != nil:
		r.End = line.End
	case line.Departure != nil:
		r.Departure = line.Departure
	}
}

// Duration is how long the recording covers, in seconds.
func (r *Recording) Duration() float64 {
	duration := r.LastTick.Time
	if len(r.Samples) > 0 {
		duration = max(duration, r.Samples[len(r.Samples)-1].Time)
	}
	if r.End != nil {
		duration = max(duration, r.End.Time)
	}
	if r.Departure != nil {
		duration = max(duration, r.Departure.Time)
	}
	return duration
}

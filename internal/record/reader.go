package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// Open reads the recording at path.
func Open(path string) (*Recording, error) { return OpenWithin(path, Ample) }

// OpenWithin is Open with a choice of how much memory to take.
func OpenWithin(path string, budget MemoryBudget) (*Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recording, err := ReadWithin(file, budget)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return recording, nil
}

// Read reads a recording, and all that is sound of a damaged one. Its errors complete a sentence about the file.
func Read(in io.Reader) (*Recording, error) { return ReadWithin(in, Ample) }

// ReadWithin is Read with a choice of how much memory to take.
func ReadWithin(in io.Reader, budget MemoryBudget) (*Recording, error) {
	f := follow(in, budget)
	switch err := f.readOn(); {
	case err != nil:
		return nil, err
	case f.HasBegun():
		return f.Recording, nil
	case f.file.count == 0:
		return nil, errors.New("is empty: nothing was recorded in it; run the job again")
	case f.lost+f.unpacked == 0 && isStartOfHeader(f.pending):
		return nil, errCutAtStart
	default:
		return nil, ErrNotRecording
	}
}

// isStartOfHeader is true of a part of a frame, or of a header's line.
func isStartOfHeader(data []byte) bool {
	return bytes.HasPrefix(data, frameMagic) && measureFrame(data).length == 0 || bytes.HasPrefix(data, []byte(`{"header":`))
}

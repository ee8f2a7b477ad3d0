package record

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Follower reads a recording while it is written, each byte once.
type Follower struct {
	*Recording
	in io.Reader
	// pending is the start of a frame whose end has not been written.
	pending []byte
	read    int64
}

// Follow returns a follower that has read nothing yet. After an io.EOF, in may give more.
func Follow(in io.Reader) *Follower { return &Follower{Recording: newRecording(), in: in} }

// CatchUp takes in what has been added since the last call. Its errors complete a sentence about the file.
func (f *Follower) CatchUp() error {
	const step = 256 << 10
	for {
		f.pending = slices.Grow(f.pending, step)
		held := len(f.pending)
		n, err := f.in.Read(f.pending[held : held+step])
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("cannot be read: %w", err)
		}
		if n == 0 {
			return nil
		}
		rest, err := f.readFrames(f.pending[:held+n])
		f.pending, f.read = append(f.pending[:0], rest...), f.read+int64(n)
		f.Truncated = len(rest) > 0
		switch {
		case err != nil:
			return err
		case f.read > maxFile:
			return errTooLarge
		case len(rest) > maxFrame, !f.HasBegun() && isForeign(f.pending, f.Damaged):
			return ErrNotRecording
		}
	}
}

// HasBegun reports whether a header or a sample has been read.
func (r *Recording) HasBegun() bool { return r.Header.Format != 0 || len(r.Samples) > 0 }

// isForeign tells another kind of file from a recording whose first frame is not all there.
func isForeign(start []byte, damaged int64) bool {
	shared := min(len(start), len(frameMagic))
	return damaged > longestLostStart || !slices.Equal(start[:shared], frameMagic[:shared])
}

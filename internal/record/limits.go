package record

import (
	"bytes"
	"errors"
	"fmt"

	"whymem/internal/units"
)

// These limits keep a wrong file from taking the reader's time or memory. None is on the length of a run, and Writer
// keeps within those that a job could reach.
const (
	// maxFrame bounds a frame's text. A line leaves space in it for the lines before, and for padding.
	maxFrame = 16 * units.MiB
	maxLine  = 15 * units.MiB
	// maxItems bounds a line's objects, and maxFields its commas: three bytes of text can take a hundred of memory.
	maxItems, maxFields = 1 << 18, 1 << 21
	// Beyond freeText, a file may unpack to maxRatio times its size. Recordings unpack to 1 to 30 times theirs.
	freeText, maxRatio = maxFrame, 500
	// maxNames bounds the memory of frames, files and packages, which any later line may refer to.
	maxNames = 128 * units.MiB
	// maxHeld bounds the memory of what is left after downsampling: a few samples, in the end.
	maxHeld = 256 * units.MiB
	// No recorder can watch more new processes than this between two samples, and no machine has so many GPUs.
	maxNewProcesses, maxDevices = 1 << 16, 1 << 12
	// A file with no frame in its first bytes is refused unread. This allows for some lost blocks of a disk.
	longestLostStart = 64 * units.KiB
)

// ErrNotRecording is returned for a file that has neither a header nor a sample.
var ErrNotRecording = errors.New("is not a whymem recording; make one with: whymem run -o FILE -- COMMAND")

var (
	errLargeFrame = pastLimit("has a frame of over %s of text", units.Bytes(maxFrame))
	errLargeLine  = pastLimit("has a line of over %s objects or %s fields", units.Count(maxItems), units.Count(maxFields))
	errLongLine   = pastLimit("has a line of over %s", units.Bytes(maxFrame))
	errBomb       = pastLimit("unpacks to over %d times its size", maxRatio)
	errNames      = pastLimit("has over %s of stacks and names of files", units.Bytes(maxNames))
	errAtOnce     = pastLimit("has over %s processes or %s GPUs at once", units.Count(maxNewProcesses), units.Count(maxDevices))
	errHeld       = pastLimit("needs over %s for its last few samples", units.Bytes(maxHeld))
)

func pastLimit(format string, arguments ...any) error {
	return fmt.Errorf(format+", which no recording does; name the file as whymem wrote it", arguments...)
}

func hasTooManyItems(line []byte) bool {
	return len(line) > maxItems && (bytes.Count(line, []byte{'{'}) > maxItems || bytes.Count(line, []byte{','}) > maxFields)
}

func fits(line []byte) bool { return len(line) <= maxLine && !hasTooManyItems(line) }

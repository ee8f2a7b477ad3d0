package record

import "github.com/klauspost/compress/zstd"

var frameMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// extent is what the start of some data is. All is zero if that is no frame.
type extent struct {
	// length is set for a whole frame.
	length            int
	isCut, isTooLarge bool
	// maxText is what its blocks could hold, and claimsTooMuch is set if its header says more.
	maxText       int
	claimsTooMuch bool
}

// measureFrame walks the block headers of the zstd frame at the start of data (RFC 8878).
func measureFrame(data []byte) extent {
	const (
		runLengthBlock, checksumBytes, largestBlock = 1, 4, 128 << 10
		// Four times what we write for the largest frame. Damage does not chain so many sound block headers.
		maxBlocks = 4 * maxFrame / windowSize
	)
	var header zstd.Header
	if err := header.Decode(data); err != nil || header.Skippable {
		return extent{isCut: len(data) < zstd.HeaderMaxSize}
	}
	at, blocks := header.HeaderSize, 0
	for last := false; !last; blocks++ {
		if blocks > maxBlocks || at > maxFrame+largestBlock {
			return extent{isTooLarge: true}
		}
		if at+3 > len(data) {
			return extent{isCut: true}
		}
		block := int(data[at]) | int(data[at+1])<<8 | int(data[at+2])<<16
		size := block >> 3
		if block == 0 || size > largestBlock {
			return extent{}
		}
		if block>>1&3 == runLengthBlock {
			size = 1
		}
		at, last = at+3+size, block&1 != 0
	}
	if header.HasCheckSum {
		at += checksumBytes
	}
	if at > len(data) {
		return extent{isCut: true}
	}
	return extent{length: at, maxText: blocks * largestBlock, claimsTooMuch: header.FrameContentSize > uint64(blocks*largestBlock)}
}

package pyframes

import (
	"encoding/binary"
	"slices"
)

// Memory is a process's.
type Memory interface {
	ReadMemory(buffer []byte, address uint64) bool
}

// Frames lie side by side, and an import's few functions come again and again. Each read is a system call, which costs
// more than copying a block. A block never spans two pages.
const blockSize, cachedBlocks = 512, 32

// cachedMemory reads a block at a time, and keeps the latest blocks until forget is called.
type cachedMemory struct {
	Memory
	addresses [cachedBlocks]uint64
	blocks    [cachedBlocks][]byte
}

func (m *cachedMemory) forget() { clear(m.addresses[:]) }

// block returns the bytes from an address to the end of its block, or none if they cannot be read.
func (m *cachedMemory) block(address uint64) []byte {
	start, i := address&^(blockSize-1), address/blockSize%cachedBlocks
	if m.blocks[i] == nil {
		m.blocks[i] = make([]byte, blockSize)
	}
	if m.addresses[i] != start {
		m.addresses[i] = 0
		if m.ReadMemory(m.blocks[i], start) {
			m.addresses[i] = start
		}
	}
	if m.addresses[i] == 0 {
		return nil
	}
	return m.blocks[i][address-start:]
}

func (m *cachedMemory) read(buffer []byte, address uint64) bool {
	if len(buffer) > blockSize {
		return m.ReadMemory(buffer, address)
	}
	for len(buffer) > 0 {
		copied := copy(buffer, m.block(address))
		if copied == 0 {
			return false
		}
		buffer, address = buffer[copied:], address+uint64(copied)
	}
	return true
}

// bytes gives zeros for what cannot be read.
func (m *cachedMemory) bytes(address uint64, offset int32, count int) []byte {
	buffer := make([]byte, count)
	if address == 0 || !m.read(buffer, address+uint64(offset)) {
		clear(buffer)
	}
	return buffer
}

// object is the start of a structure in the process.
type object []byte

// object reads as far as the word at the last of these offsets.
func (m *cachedMemory) object(address uint64, offsets ...int32) object {
	return m.bytes(address, 0, int(slices.Max(offsets))+8)
}

func (m *cachedMemory) word(address uint64, offset int32) uint64 {
	return object(m.bytes(address, offset, 8)).word(0)
}

func (o object) word(offset int32) uint64 { return binary.NativeEndian.Uint64(o[offset:]) }

func (o object) number(offset int32) int { return int(int32(binary.NativeEndian.Uint32(o[offset:]))) }

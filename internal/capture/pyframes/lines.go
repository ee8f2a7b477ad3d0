package pyframes

// lineDelta is how far below a function's first line the instruction at a byte offset lies.
func lineDelta(minor int32, table []byte, offset int) int {
	if minor >= 11 {
		return locationDelta(table, offset)
	}
	// Pairs of steps, in bytes and in lines. Until 3.9 the lines come after the bytes, and in 3.10 they are those bytes'.
	const noLine = -128
	var end, delta int
	for ; len(table) >= 2 && end <= offset; table = table[2:] {
		end += int(table[0])
		step := int(int8(table[1]))
		if (minor == 10 && step != noLine) || (minor < 10 && end <= offset) {
			delta += step
		}
	}
	return delta
}

// locationDelta reads the table of 3.11 and later. An entry's first byte alone has its top bit set, and holds the entry's
// form and the number of two-byte instructions that it covers.
func locationDelta(table []byte, offset int) (delta int) {
	const oneLine, noColumns, long = 10, 13, 14
	var end int
	for i := 0; i < len(table) && end <= offset; i++ {
		if table[i]&0x80 == 0 {
			continue
		}
		end += 2 * int(table[i]&7+1)
		switch form := int(table[i] >> 3 & 15); {
		case form == noColumns || form == long:
			delta += signedVarint(table[i+1:])
		case form >= oneLine && form < noColumns:
			delta += form - oneLine
		}
	}
	return delta
}

// signedVarint reads six bits from each byte, for as long as the seventh is set. The lowest bit is the sign.
func signedVarint(bytes []byte) int {
	var value int
	for i, b := range bytes {
		value |= int(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}

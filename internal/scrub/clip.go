package scrub

// Clip is Text in at most so many characters. It cuts out the middle, since paths and commands differ at both ends.
func Clip(s string, longest int) string {
	runes := []rune(Text(s))
	if len(runes) <= longest {
		return string(runes)
	}
	kept := max(longest-1, 0)
	return string(runes[:kept-kept/2]) + "…" + string(runes[len(runes)-kept/2:])
}

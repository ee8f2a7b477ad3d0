package libraries

import (
	"testing"

	"whymem/internal/record"
	"whymem/internal/units"
)

func TestParseOutOfMemory(t *testing.T) {
	const GiB, unknown = units.GiB, record.Unknown
	for message, want := range map[string]OutOfMemory{
		"CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total capacity of 16.00 GiB of which 12.00 GiB is free. " +
			"Including non-PyTorch memory, this process has 4.00 GiB memory in use. 4.00 GiB allowed; Of the allocated memory 3.00 GiB " +
			"is allocated by PyTorch, and 512.00 MiB is reserved by PyTorch but unallocated.": {
			Ordinal: 1, Request: 2 * GiB, Free: GiB / 2, Allocated: 3 * GiB, Slack: GiB / 2, Allowed: 4 * GiB,
		},
		"Allocation on device 1 would exceed allowed memory. (out of memory); Currently allocated     : 14.00 GiB; " +
			"Requested               : 2.00 GiB; Free (according to CUDA): 1.50 GiB": {
			Ordinal: 1, Request: 2 * GiB, Free: 1.5 * GiB, Allocated: 14 * GiB, Slack: unknown, Allowed: unknown,
		},
	} {
		got := ParseOutOfMemory(message)
		if got.Message = ""; got != want {
			t.Errorf("got %+v, want %+v, of: %s", got, want, message)
		}
	}
}

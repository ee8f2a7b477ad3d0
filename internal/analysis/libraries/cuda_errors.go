package libraries

import (
	"regexp"
	"strconv"
	"strings"

	"whymem/internal/record"
	"whymem/internal/units"
)

// OutOfMemory is what torch's error says. A figure that it lacks is record.Unknown.
type OutOfMemory struct {
	// Message is its first sentence.
	Message                         string
	Ordinal                         int
	Request, Free, Allocated, Slack float64
	// Allowed is the cap of set_per_process_memory_fraction, which Free then respects.
	Allowed float64
}

const printedSize = `([\d.]+) (bytes|[KMG]iB)`

// torch has worded its message in two ways, before and since 2.1, and in a third with cudaMallocAsync.
var (
	saysDevice         = regexp.MustCompile(`\b(?:GPU|on device) (\d+)\b`)
	saysRequest        = regexp.MustCompile(`(?:Tried to allocate|Requested *:|Requested size:) ` + printedSize)
	saysFree           = regexp.MustCompile(printedSize + ` (?:is )?free`)
	saysAllowed        = regexp.MustCompile(printedSize + ` allowed`)
	saysAsyncFree      = regexp.MustCompile(`Free \(according to CUDA\): ` + printedSize)
	saysAsyncAllocated = regexp.MustCompile(`Currently allocated *: ` + printedSize)
	saysAllocated      = regexp.MustCompile(printedSize + ` (?:is allocated by PyTorch|already allocated)`)
	saysSlack          = regexp.MustCompile(printedSize + ` (?:is reserved by PyTorch but unallocated|cached)`)
	saysReserved       = regexp.MustCompile(printedSize + ` reserved in total`)

	printedUnits = map[string]float64{"bytes": 1, "KiB": units.KiB, "MiB": units.MiB, "GiB": units.GiB}
)

func sizeIn(message string, says *regexp.Regexp) float64 {
	if match := says.FindStringSubmatch(message); match != nil {
		if number, err := strconv.ParseFloat(match[1], 32); err == nil {
			return number * printedUnits[match[2]]
		}
	}
	return record.Unknown
}

// ParseOutOfMemory takes any message, even an empty one.
func ParseOutOfMemory(message string) OutOfMemory {
	said := OutOfMemory{
		Ordinal: record.Unknown, Request: sizeIn(message, saysRequest), Free: max(sizeIn(message, saysFree), sizeIn(message, saysAsyncFree)),
		Allocated: max(sizeIn(message, saysAllocated), sizeIn(message, saysAsyncAllocated)), Slack: sizeIn(message, saysSlack),
		Allowed: sizeIn(message, saysAllowed),
	}
	said.Message, _, _ = strings.Cut(message, ". ")
	if match := saysDevice.FindStringSubmatch(message); match != nil {
		said.Ordinal, _ = strconv.Atoi(match[1])
	}
	if reserved := sizeIn(message, saysReserved); reserved >= 0 && said.Allocated >= 0 {
		said.Slack = max(reserved-said.Allocated, 0)
	}
	if said.Allowed >= 0 && said.Allocated >= 0 {
		said.Free = min(said.Free, max(said.Allowed-said.Allocated-max(said.Slack, 0), 0))
	}
	return said
}

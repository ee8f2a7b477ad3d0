// Package units formats sizes, rates, durations and counts, so that every view
// writes them the same way.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Sizes are powers of 1024, as in Slurm and Docker.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

// Lengths of time, in seconds.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// unknown stands for a value that is not a number. Zero always means measured zero.
const unknown = "?"

// Bytes formats a size: "0 B", "712 MiB", "1.6 GiB". Only values below 10 get a decimal.
func Bytes(n int64) string {
	return size(float64(n))
}

// Signed formats a change in size: "+159 MiB", "-3 MiB", "0 B".
func Signed(n int64) string {
	if n > 0 {
		return "+" + Bytes(n)
	}
	return Bytes(n)
}

// Range formats two sizes, and names a unit that both ends share only once: "490-957 MiB".
func Range(least, most int64) string {
	from, to := Bytes(least), Bytes(most)
	if from == to {
		return to
	}
	if number, unit, _ := strings.Cut(from, " "); strings.HasSuffix(to, " "+unit) {
		from = number
	}
	return from + "-" + to
}

// Rate formats growth over the period that reads best: "1.6 GiB/min", "35 MiB/h".
func Rate(bytesPerSecond float64) string {
	const (
		// At this pace a machine fills within a minute, so a figure per minute is unreal.
		perSecondFrom = 256 * MiB
		// People weigh a leak in MiB, so the period grows until it holds one.
		readableAmount = MiB
	)
	switch pace := math.Abs(bytesPerSecond); {
	case !isFinite(pace):
		return unknown
	case pace >= perSecondFrom:
		return size(bytesPerSecond) + "/s"
	case pace*minute >= readableAmount || pace == 0:
		return size(bytesPerSecond*minute) + "/min"
	case pace*hour >= readableAmount:
		return size(bytesPerSecond*hour) + "/h"
	default:
		return size(bytesPerSecond*day) + "/day"
	}
}

// Duration formats a length of time: "0.4 s", "14 s", "5 min", "2 h 10 min", "3 days".
func Duration(seconds float64) string {
	// Each unit lasts until rounding to the next one no longer misleads.
	const (
		secondsBelow      = 100
		hoursMinutesBelow = 10 * hour
		hoursBelow        = 2 * day
	)
	minutes := math.Round(seconds / minute)
	switch {
	case !isFinite(seconds):
		return unknown
	case seconds < 0:
		return "-" + Duration(-seconds)
	case seconds > 0 && roundShort(seconds) == 0:
		return fmt.Sprintf("%.0f ms", math.Ceil(seconds*1000))
	case math.Round(seconds) < secondsBelow && math.Round(seconds) != minute:
		return short(seconds) + " s"
	case minutes*minute < hour:
		return short(minutes) + " min"
	case seconds < hoursMinutesBelow && int(minutes)%60 != 0:
		return fmt.Sprintf("%d h %d min", int(minutes)/60, int(minutes)%60)
	case math.Round(seconds/hour)*hour < hoursBelow:
		return short(math.Round(seconds/hour)) + " h"
	default:
		return groupThousands(short(math.Round(seconds/day))) + " days"
	}
}

// Count formats a number with thousands separators: "4,100".
func Count(n int64) string {
	return groupThousands(strconv.FormatInt(n, 10))
}

// Plural formats a count with the right form of its noun: "1 process", "1,200 processes".
func Plural(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return Count(int64(n)) + " " + plural
}

func size(bytes float64) string {
	value := math.Round(bytes)
	for _, unit := range []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"} {
		// Compared after rounding, so that nothing prints as "1024 MiB".
		if math.Round(math.Abs(value)) < 1024 {
			return short(value) + " " + unit
		}
		value /= 1024
	}
	return short(value) + " EiB"
}

func short(value float64) string {
	rounded := roundShort(value)
	if rounded == 0 {
		return "0" // never "-0"
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// roundShort keeps one decimal below 10 and none from there on.
func roundShort(value float64) float64 {
	if math.Abs(value) < 10 {
		return math.Round(value*10) / 10
	}
	return math.Round(value)
}

func groupThousands(number string) string {
	firstDigit := len(number) - len(strings.TrimPrefix(number, "-"))
	for i := len(number) - 3; i > firstDigit; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

func isFinite(value float64) bool {
	return !math.IsNaN(value) && !math.IsInf(value, 0)
}

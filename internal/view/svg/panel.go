package svg

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/analysis/ledger"
)

// plotLeft leaves room for "1000 MiB".
const plotLeft = margin + 56

// panel is a pair of axes, both from zero, so that a level job looks level.
type panel struct {
	*canvas
	right, top, bottom float64
	seconds, bytes     float64
}

type unit struct {
	name string
	size float64
}

var (
	byteUnits = []unit{{"B", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {"TiB", 1 << 40}, {"PiB", 1 << 50}}
	timeUnits = []unit{{"s", 1}, {"min", 60}, {"h", 3600}, {"days", 86400}}
)

type tick struct {
	value float64
	label string
}

// ticks gives up to maxTicks round steps from zero to end, in the largest unit of which end has at least minUnits.
func ticks(end float64, maxTicks int, units []unit, minUnits float64) (list []tick) {
	chosen := units[0]
	for _, unit := range units {
		if end >= minUnits*unit.size {
			chosen = unit
		}
	}
	minStep := end / chosen.size / float64(maxTicks)
	step := math.Pow(10, math.Floor(math.Log10(minStep)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= minStep {
			step *= factor
			break
		}
	}
	list = []tick{{0, "0"}}
	for n := 1.0; n <= float64(maxTicks) && n*step*chosen.size <= end; n++ {
		list = append(list, tick{n * step * chosen.size, strconv.FormatFloat(n*step, 'g', 6, 64) + " " + chosen.name})
	}
	return list
}

// panel draws the title and the grid of a plot that has room for so many seconds and bytes.
func (c *canvas) panel(title string, right, height, seconds, bytes float64) *panel {
	// The headroom holds the name of a limit.
	const gap, headroom, pixelsPerByteTick, pixelsPerTimeTick = 16, 18, 34, 64
	c.y += gap
	if title != "" {
		c.y += lineHeight
		c.text(margin, c.y-8, strong, truncated(title, right-margin))
	}
	p := &panel{c, right, c.y, c.y + height, max(seconds, 0.001), max(bytes*height/(height-headroom), 1<<10)}
	for _, tick := range ticks(p.bytes, int(height/pixelsPerByteTick), byteUnits, 1.2) {
		c.rule(plotLeft, p.yOf(tick.value), right, p.yOf(tick.value), gridPen)
		c.text(plotLeft-8, p.yOf(tick.value)+4, soft+fromRight, tick.label)
	}
	for _, tick := range ticks(p.seconds, int((right-plotLeft)/pixelsPerTimeTick), timeUnits, 4) {
		c.rule(p.xOf(tick.value), p.bottom, p.xOf(tick.value), p.bottom+4, axisPen)
		c.text(p.xOf(tick.value), p.bottom+18, soft+centered, tick.label)
	}
	c.rule(plotLeft, p.bottom, right, p.bottom, axisPen)
	c.y = p.bottom + 22
	return p
}

func (p *panel) xOf(seconds float64) float64 {
	return plotLeft + (p.right-plotLeft)*min(max(seconds/p.seconds, 0), 1)
}

func (p *panel) yOf(bytes float64) float64 {
	return p.bottom - (p.bottom-p.top)*min(max(bytes/p.bytes, 0), 1)
}

// downsampled keeps the ends, and the lowest and the highest sample in each column of pixels, so that a week is a small
// file and has every peak.
func (p *panel) downsampled(times []float64, values ledger.Series) (kept []int) {
	for start, end := 0, 0; start < len(times); start = end {
		for end = start + 1; end < len(times) && int(p.xOf(times[end])) == int(p.xOf(times[start])); {
			end++
		}
		column := values[start:end]
		kept = append(kept, start+max(slices.Index(column, slices.Min(column)), 0), start+column.PeakIndex())
	}
	if len(times) > 0 {
		kept = append(kept, 0, len(times)-1)
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

// singleSampleWidth is given to a run of one sample, which could not be seen without.
const singleSampleWidth = 6

func (p *panel) points(times []float64, values ledger.Series, kept []int) string {
	var points []string
	for _, at := range kept {
		points = append(points, fmt.Sprintf("%.1f,%.1f", p.xOf(times[at]), p.yOf(values[at])))
	}
	if len(kept) == 1 {
		points = append(points, fmt.Sprintf("%.1f,%.1f", p.xOf(times[0])+singleSampleWidth, p.yOf(values[0])))
	}
	return strings.Join(points, " ")
}

// line passes over the values that are not known, which are below zero.
func (p *panel) line(track ledger.Track, pen pen) {
	var known ledger.Track
	for at, bytes := range track.Bytes {
		if bytes >= 0 {
			known.Add(track.Times[at], bytes)
		}
	}
	p.element(`<polyline points="%s"%s/>`, p.points(known.Times, known.Bytes, p.downsampled(known.Times, known.Bytes)), pen.attributes())
}

// area fills from the axis up to an edge.
func (p *panel) area(times []float64, edge ledger.Series, kept []int, key string) {
	closing := p.xOf(times[len(times)-1])
	if len(times) == 1 {
		closing += singleSampleWidth
	}
	p.element(`<polygon data-account="%s" fill="%s" points="%.1f,%.1f %s %.1f,%.1f"/>`,
		key, fillOf(key), p.xOf(times[0]), p.bottom, p.points(times, edge, kept), closing, p.bottom)
}

// A limit further above the job than this would flatten the plot, and is left off the scale.
const farthestLimit = 2.5

// scaleFor is the top of a plot that shows a limit too, if that is near.
func scaleFor(peak, limit float64) float64 {
	if limit <= farthestLimit*peak {
		return max(peak, limit)
	}
	return peak
}

// limit draws a limit with its name, if it is on the scale, and says whether it was.
func (p *panel) limit(bytes float64, name string) bool {
	if bytes <= 0 || bytes > p.bytes {
		return false
	}
	p.rule(plotLeft, p.yOf(bytes), p.right, p.yOf(bytes), limitPen)
	p.text(plotLeft+4, p.yOf(bytes)-5, alarm, name)
	return true
}

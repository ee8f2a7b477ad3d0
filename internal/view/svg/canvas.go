package svg

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"whymem/internal/scrub"
)

// Sizes are CSS pixels. The width is about that of an issue's text, so that the picture is not scaled down there.
const (
	width      = 900.0
	margin     = 20.0
	fontSize   = 12.0
	titleSize  = 16.0
	lineHeight = 19.0
)

// The picture has its own background, so that it can be read on any page, and follows the reader's dark mode.
// Some renderers know no CSS variables, so each class is written out twice.
const stylesheet = `
text{font-family:-apple-system,"Segoe UI",Helvetica,Arial,"Liberation Sans",sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d1d9e0}.soft{fill:#59636e}.grid{stroke:#e4e8ec}.axis{stroke:#818b98}
.ink{stroke:#1f2328}.faint{stroke:#59636e}.limit{stroke:#c4321a}.alarm{fill:#c4321a}
.s0{stroke:#0072b2}.s1{stroke:#d55e00}.s2{stroke:#009e73}.s3{stroke:#b5538f}.s4{stroke:#b87a00}.s5{stroke:#1f2328}.s6{stroke:#3a9fd9}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.page{fill:#0d1117;stroke:#3d444d}.soft{fill:#9fa8b2}.grid{stroke:#262c36}.axis{stroke:#656c76}
.ink{stroke:#e6edf3}.faint{stroke:#9fa8b2}.limit{stroke:#ff7b72}.alarm{fill:#ff7b72}
[data-account=libraries]{fill:#3f4854}[data-account=imported],[data-account=context]{fill:#606c7a}[data-account=smaller]{fill:#9aa6b4}
.s0{stroke:#4aa3df}.s1{stroke:#f5803e}.s2{stroke:#2cc499}.s3{stroke:#e08fbd}.s4{stroke:#f0e442}.s5{stroke:#e6edf3}.s6{stroke:#a5dcff}
}
`

// canvas collects elements from the top down. y is the lowest point so far.
type canvas struct {
	strings.Builder
	y float64
}

func (c *canvas) element(format string, arguments ...any) { fmt.Fprintf(c, format+"\n", arguments...) }

// escaped is the only way in for text.
func escaped(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(scrub.Text(text))) // a Builder takes all
	return out.String()
}

// The styles of text.
const (
	plain     = ""
	soft      = ` class="soft"`
	alarm     = ` class="alarm"`
	strong    = ` font-weight="600"`
	centered  = ` text-anchor="middle"`
	fromRight = ` text-anchor="end"`
)

func (c *canvas) text(x, y float64, style, text string) {
	c.element(`<text x="%.1f" y="%.1f"%s>%s</text>`, x, y, style, escaped(text))
}

func (c *canvas) rule(x1, y1, x2, y2 float64, p pen) {
	c.element(`<path d="M%.1f %.1fL%.1f %.1f"%s/>`, x1, y1, x2, y2, p.attributes())
}

// heading writes a title of up to three lines, and a line under it.
func (c *canvas) heading(title, subtitle string) {
	const maxLines, boldWidening = 3, 1.08
	room := (width - 2*margin) * fontSize / titleSize / boldWidening
	c.y = margin - 6
	words := strings.Fields(scrub.Text(title))
	for line := 1; len(words) > 0; line++ {
		count := 1
		for count < len(words) && (line == maxLines || textWidth(strings.Join(words[:count+1], " ")) <= room) {
			count++
		}
		// A break between two clauses reads better than one within a figure.
		endsClause := func(word string) bool { return strings.HasSuffix(word, ";") }
		if at := slices.IndexFunc(words[:count], endsClause); at >= 0 && count < len(words) && line == 1 {
			count = at + 1
		}
		c.y += titleSize + 6
		c.text(margin, c.y, fmt.Sprintf(`%s font-size="%g"`, strong, titleSize), truncated(strings.Join(words[:count], " "), room))
		words = words[count:]
	}
	c.remark(subtitle)
}

// remark writes a line across the picture.
func (c *canvas) remark(text string) {
	c.y += lineHeight
	c.text(margin, c.y, soft, truncated(text, width-2*margin))
}

// textWidth errs on the wide side of the usual sans-serif fonts, since the reader's is not known.
func textWidth(text string) (pixels float64) {
	for _, r := range text {
		switch {
		case strings.ContainsRune(" .,:;'|!()/fijlrt", r):
			pixels += 0.33 * fontSize
		case r >= 0x2000 || strings.ContainsRune("mwMW@%", r):
			pixels += fontSize
		case unicode.IsUpper(r):
			pixels += 0.74 * fontSize
		default:
			pixels += 0.58 * fontSize
		}
	}
	return pixels
}

func truncated(text string, room float64) string {
	length := int(room / textWidth("i"))
	for length > 1 && textWidth(scrub.Clip(text, length)) > room {
		length--
	}
	return scrub.Clip(text, length)
}

func (c *canvas) document(title, description string) string {
	height := c.y + margin
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%.0[2]f" viewBox="0 0 %[1]g %.0[2]f" font-size="%[3]g" role="img">
<title>%s</title>
<desc>%s</desc>
<style>%s</style>
<defs>
%s</defs>
<rect class="page" fill="#fff" x="0.5" y="0.5" width="%g" height="%.0f" rx="6"/>
%s</svg>
`, width, height, fontSize, escaped(title), escaped(description), stylesheet, patterns(), width-1, height-1, c.String())
}

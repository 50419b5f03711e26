package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth, margin, header, footer = 900, 16, 56, 48
	timeLeft, refusalsLeft, barLength  = 340, 640, 190
	rowHeight                          = 15
)

// The chart paints its own background, since a page's theme need not be the browser's.
const chartStart = `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Time and refusals of each client, under each rate limiter</title>
<style>
svg { color-scheme: light dark; font: 12px system-ui, sans-serif; fill: light-dark(#1f2328, #f0f6fc) }
rect { fill: light-dark(#fff, #0d1117) }
.rule { stroke: light-dark(#d1d9e0, #3d444d) }
.title { font-size: 13px; font-weight: 600 }
.faint { fill: light-dark(#6e7781, #9ea7b3) }
.heed { fill: light-dark(#0969da, #58a6ff); font-weight: 600 }
.lost { fill: light-dark(#cf222e, #ff7b72) }
.right { text-anchor: end }
</style>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
`

// chart returns an SVG image with a pair of bars for each result. The scales are
// fixed, so that charts can be compared and one wild result does not flatten the rest.
func (c *comparison) chart() string {
	caseHeight := (len(c.contestants) + 1) * rowHeight
	bottom := header + len(c.cases)*caseHeight
	var svg canvas
	fmt.Fprintf(&svg, chartStart, chartWidth, bottom+footer)
	svg.heading(timeLeft, 26, "Time, as a multiple of the ideal", "From 1 to 3. Shorter is better.")
	svg.heading(refusalsLeft, 26, "Refusals per 100 items", "From 0 to 200. Shorter is better.")
	for i, api := range c.cases {
		top := header + i*caseHeight
		fmt.Fprintf(&svg, `<path class="rule" d="M%d %d.5 H%d"/>`+"\n", margin, top, chartWidth-margin)
		svg.heading(margin, top+20, api.name, api.about)
		for j, who := range c.contestants {
			svg.row(top+20+j*rowHeight, who.name, c.results[i][j])
		}
	}
	svg.text(margin, bottom+19, "faint", fmt.Sprintf("A pointed bar goes off the scale. Unserved: given up, or not done in %d times the ideal. Only x/time/rate is told the limit.", patience))
	svg.text(margin, bottom+36, "faint", c.caption())
	return svg.String() + "</svg>\n"
}

type canvas struct{ strings.Builder }

func (c *canvas) row(y int, name string, r result) {
	class := "faint"
	if name == "heed" {
		class = "heed"
	}
	c.text(timeLeft-8, y, "right "+class, name)
	if r.unserved > 0 {
		class = "lost"
	}
	c.bar(timeLeft, y, class, (r.time-1)/2, r.timeText())
	c.bar(refusalsLeft, y, class, r.refusals/200, fmt.Sprint(r.refusals))
}

func (c *canvas) bar(x, y int, class string, ofScale float64, label string) {
	length, point := max(1, int(barLength*min(ofScale, 1))), 0
	if ofScale > 1 {
		point = 6
	}
	fmt.Fprintf(c, `<path class="%s" d="M%d %d h%d l%d 5 l-%[5]d 5 H%[2]d z"/>`+"\n", class, x, y-9, length, point)
	c.text(x+length+point+5, y, class, label)
}

func (c *canvas) heading(x, y int, title, note string) {
	c.text(x, y, "title", title)
	c.text(x, y+rowHeight, "faint", note)
}

func (c *canvas) text(x, y int, class, text string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(text))
}

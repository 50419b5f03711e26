package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 900
	chartMargin = 16
	chartTop    = 56
	namesRight  = 322
	panelWidth  = 200
	rowHeight   = 15
	caseGap     = 12
)

// The chart paints its own background, since a page's theme need not be the browser's.
const chartStyle = `<style>
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d1d9e0; --peer: #9aa4af; --heed: #0969da; --lost: #cf222e }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9ea7b3; --rule: #3d444d; --peer: #656c76; --heed: #58a6ff; --lost: #ff7b72 }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink, #000) }
line { stroke: var(--rule, #ccc) }
path { fill: var(--peer, #999) }
.paper { fill: var(--paper, #fff) }
.title { font-size: 13px; font-weight: 600 }
.faint { fill: var(--faint, #555) }
.heed { fill: var(--heed, #06d); font-weight: 600 }
.lost { fill: var(--lost, #c22) }
.right { text-anchor: end }
</style>
`

// A panel is a column of bars. Its scale is fixed, so that charts can be
// compared and one wild result does not flatten the rest.
type panel struct {
	left        int
	title, note string
	from, to    float64
	measure     func(result) (value float64, label string)
}

var panels = []panel{
	{330, "Time, as a multiple of the ideal", "Bars run from 1 to 2. Shorter is better.", 1, 2,
		func(r result) (float64, string) { return r.time, r.timeText() }},
	{630, "Refusals per 100 items", "Bars run from 0 to 200. Shorter is better.", 0, 200,
		func(r result) (float64, string) { return r.refusals, r.refusalsText() }},
}

type chart struct{ strings.Builder }

// drawChart returns an SVG image with a pair of bars for each result.
func drawChart(results [][]result, caption string) string {
	caseHeight := max(len(results[0]), 2)*rowHeight + caseGap
	bottom := chartTop + len(results)*caseHeight
	var c chart
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", chartWidth, bottom+48)
	c.WriteString("<title>Time and refusals of each client, under each kind of rate limit</title>\n" + chartStyle)
	c.WriteString(`<rect class="paper" width="100%" height="100%" rx="6"/>` + "\n")
	for _, p := range panels {
		c.text(p.left, 26, "title", p.title)
		c.text(p.left, 43, "faint", p.note)
	}
	for i, row := range results {
		c.drawCase(chartTop+i*caseHeight, row)
	}
	c.rule(bottom)
	c.text(chartMargin, bottom+19, "faint", fmt.Sprintf("A pointed bar goes off the scale. Items not served in %d times the ideal are lost. Only x/time/rate is told the limit.", patience))
	c.text(chartMargin, bottom+36, "faint", caption)
	c.WriteString("</svg>\n")
	return c.String()
}

func (c *chart) drawCase(top int, row []result) {
	c.rule(top)
	baseline := top + caseGap/2 + rowHeight - 3
	c.text(chartMargin, baseline, "title", row[0].benchCase.name)
	c.text(chartMargin, baseline+rowHeight, "faint", row[0].benchCase.about)
	for i, r := range row {
		c.drawResult(baseline+i*rowHeight, r)
	}
}

func (c *chart) drawResult(baseline int, r result) {
	class := "peer"
	if r.contestant == "heed" {
		class = "heed"
	}
	c.text(namesRight, baseline, "right "+class, r.contestant)
	if r.lost > 0 {
		class = "lost"
	}
	for i, p := range panels {
		value, label := p.measure(r)
		if i == 0 && r.lost > 0 {
			label += fmt.Sprintf(", %d lost", r.lost)
		}
		end := c.bar(p, baseline, class, value)
		c.text(end+5, baseline, class, label)
	}
}

// bar returns where the bar ends.
func (c *chart) bar(p panel, baseline int, class string, value float64) int {
	const height, point = 10, 6
	width := max(1, int(panelWidth*(min(value, p.to)-p.from)/(p.to-p.from)))
	if value <= p.to {
		fmt.Fprintf(c, `<path class="%s" d="M%d %d h%d v%d H%[2]d z"/>`+"\n", class, p.left, baseline+1-height, width, height)
		return p.left + width
	}
	fmt.Fprintf(c, `<path class="%s" d="M%d %d h%d l%d %d l-%[5]d %[6]d H%[2]d z"/>`+"\n", class, p.left, baseline+1-height, width, point, height/2)
	return p.left + width + point
}

func (c *chart) rule(y int) {
	fmt.Fprintf(c, `<line x1="%d" x2="%d" y1="%d.5" y2="%[3]d.5"/>`+"\n", chartMargin, chartWidth-chartMargin, y)
}

func (c *chart) text(x, y int, class, text string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(text))
}

package main

import (
	"fmt"
	"html"
	"math"
	"slices"
)

// chart draws, on a logarithmic axis, how many times better promtsd is in each
// row that has a must against a peer. Losses point left.
func (r *report) chart() ([]byte, error) {
	const width, pitch, top, even, perDecade = 900, 18, 46, 640, 110
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool {
		return r.Must == 0 || r.Ratio == 0 || !slices.Contains([]string{stockName, prometheusName, victoriaName}, r.Theirs.Name)
	})
	height := top + pitch*len(rows) + 10
	x := func(times float64) float64 { return even + perDecade*min(max(math.Log10(times), -1), 2) }

	svg := fmt.Appendf(nil,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="11">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="18" font-size="13" font-weight="bold">How many times better promtsd is than its peer</text>
`, width, height)
	for _, tick := range []float64{0.1, 1, 10, 100} {
		svg = fmt.Appendf(svg,
			`<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%gx</text>`+"\n",
			x(tick), top-4, height-8, top-10, tick)
	}
	for i, row := range rows {
		times, colour, y := row.Ratio, "#2b7bba", top+pitch*i
		if row.AtMost {
			times = 1 / times
		}
		if times < 1 {
			colour = "#d1603d"
		}
		left, right := min(x(times), even), max(x(times), even)
		svg = fmt.Appendf(svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, x(0.1)-8, y+11,
			html.EscapeString(row.Work+", against "+row.Theirs.Name))
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="13" fill="%s"/>`, left, y+1, right-left, colour)
		svg = fmt.Appendf(svg, `<text x="%.1f" y="%d">%sx</text>`+"\n", right+4, y+11, number(times))
	}
	return append(svg, "</svg>\n"...), nil
}

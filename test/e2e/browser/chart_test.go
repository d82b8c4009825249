package browser_test

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"
)

// drawChart lays a chart of values, given as a JavaScript list, over the page. It is drawn
// for a width of 600 pixels and then stretched, as happens while a window is resized.
func (b *browser) drawChart(values string, bars bool) {
	b.t.Helper()
	b.await(fmt.Sprintf(`void import('./ui/chart.js').then(({ chart }) => {
		document.querySelector('#trial')?.parentElement.remove();
		const figure = chart(%s.map((value) => ({ label: %q, tick: %[2]q, value })), { id: 'trial', title: %[2]q, width: 600, bars: %t });
		figure.style.cssText = 'position: fixed; top: 0; left: 0; width: 1000px';
		figure.dataset.values = %[1]q;
		document.body.append(figure);
	})`, values, markup, bars), "undefined")
	b.await(`document.querySelector('#trial')?.parentElement.dataset.values`, values)
}

// seeMark checks what is painted in a column of the trial chart, at the height where its axis has a value.
// The middle of the first column is at 0.5.
func (b *browser) seeMark(column float64, columns int, value float64, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(() => {
		const labels = [...document.querySelectorAll('#trial .grid span')].map((label) => Number(label.textContent));
		const box = document.querySelector('#trial .grid').getBoundingClientRect();
		const y = box.top + box.height * (labels[0] - %v) / (labels[0] - labels.at(-1));
		return document.elementsFromPoint(box.left + box.width * %v / %d, y).filter((e) => e.matches('path')).map((e) => e.classList[0]);
	})()`, value, column, columns), want)
}

// checkCharts checks that marks land where the axes and the readout say that they are.
func checkCharts(b *browser) {
	b.drawChart(`['10', '0', null, '35']`, true)
	b.seeMark(0.5, 4, 9.5, "bars")
	b.seeMark(0.5, 4, 10.5, "")
	b.seeMark(1.5, 4, 0.5, "")
	b.seeMark(2.5, 4, 0.5, "")
	b.seeMark(3.5, 4, 34.5, "bars")
	b.seeMark(3.5, 4, 35.5, "")
	b.hover("#trial", 3.5/4)
	b.see("#trial .tip", markup+" 35")
	b.await(`document.querySelector('img[src="x"]')`, "null")

	// A negative bar hangs from zero.
	b.drawChart(`['-10', '30']`, true)
	b.seeMark(0.5, 2, -9.5, "bars")
	b.seeMark(0.5, 2, 0.5, "")
	b.seeMark(1.5, 2, -0.5, "")

	// A line breaks at a gap.
	b.drawChart(`['-10', '30', null, '30', '10']`, false)
	b.seeMark(0.5, 5, -10, "dots,line")
	b.seeMark(1, 5, 10, "line")
	b.seeMark(2.5, 5, 30, "")
	b.seeMark(4, 5, 20, "line")

	// A long line has a dot only where a point stands between two gaps.
	b.drawChart("["+strings.Repeat("'5', ", 60)+"null, '7', null]", false)
	b.seeMark(30.5, 63, 5, "line")
	b.seeMark(61.5, 63, 7, "dots")

	b.do(chromedp.Reload())
}

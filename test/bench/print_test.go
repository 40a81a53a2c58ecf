//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// A table is rows of Markdown, which can be pasted into docs/benchmarks.md.
type table struct{ rows [][]string }

// newTable starts a table, which is printed when the benchmark ends, if it has any rows by then.
func newTable(b *testing.B, title string, header ...any) *table {
	t := new(table)
	t.row(header...)
	b.Cleanup(func() {
		if len(t.rows) > 1 {
			fmt.Printf("\n%s\n\n%v\n", title, t)
		}
	})
	return t
}

func (t *table) row(cells ...any) {
	var row []string
	for _, cell := range cells {
		row = append(row, fmt.Sprint(cell))
	}
	t.rows = append(t.rows, row)
}

// String lines up the columns.
func (t *table) String() string {
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for n, row := range t.rows {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				text.WriteString("|" + strings.Repeat("-", width+2))
			}
			text.WriteString("|\n")
		}
	}
	return text.String()
}

// A target is the most that a figure should be.
type target float64

// noTarget is for a figure that is only shown.
const noTarget target = -1

func (t target) String() string {
	if t == noTarget {
		return ""
	}
	return figure(float64(t))
}

// judge rounds a figure to two decimals, and marks it if it is then over the target.
func (t target) judge(x float64) string {
	text := fmt.Sprintf("%.2f", x)
	if t != noTarget && x >= float64(t)+0.005 {
		return "**" + text + "**"
	}
	return text
}

// ratio judges one median divided by another.
func (t target) ratio(a, b series) string { return t.judge(a.median() / b.median()) }

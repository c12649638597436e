package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

// table aligns columns by display width. text/tabwriter counts runes, but a
// Korean syllable occupies two terminal cells.
type table struct {
	isRightAligned []bool // by column
	rows           [][]string
}

// addTextColumns adds left-aligned columns. Add all columns before any row.
func (t *table) addTextColumns(titles ...string) { t.addColumns(titles, false) }

// addNumberColumns adds right-aligned columns.
func (t *table) addNumberColumns(titles ...string) { t.addColumns(titles, true) }

func (t *table) addColumns(titles []string, isRightAligned bool) {
	if t.rows == nil {
		t.rows = make([][]string, 1)
	}
	for _, title := range titles {
		t.rows[0] = append(t.rows[0], escapeControls(title))
		t.isRightAligned = append(t.isRightAligned, isRightAligned)
	}
}

// addRow ignores cells past the last column.
func (t *table) addRow(cells ...any) {
	row := make([]string, len(t.isRightAligned))
	for i := range min(len(cells), len(row)) {
		row[i] = escapeControls(fmt.Sprint(cells[i]))
	}
	t.rows = append(t.rows, row)
}

func (t *table) print(w io.Writer) error {
	widths := make([]int, len(t.isRightAligned))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)); t.isRightAligned[i] {
				padded[i] = padding + cell
			} else {
				padded[i] = cell + padding
			}
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(padded, "  "), " "))
	}
	return out.Flush()
}

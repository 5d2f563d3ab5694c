package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/promtsd/promtsd/adapter/client/terminal"
)

// report prints aligned columns. Flush writes them, and returns any error.
type report struct{ *tabwriter.Writer }

func newReport(out io.Writer) report {
	return report{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
}

func (r report) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Printable(cell)
	}
	fmt.Fprintln(r, strings.Join(cells, "\t"))
}

// section prints a titled table with a row for each item.
func section[T any](r report, title string, items []T, header []string, cells func(T) []string) {
	r.row()
	if len(items) == 0 {
		r.row(title + ": none")
		return
	}
	r.row(title + ":")
	r.row(header...)
	for _, item := range items {
		r.row(cells(item)...)
	}
}

func count[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

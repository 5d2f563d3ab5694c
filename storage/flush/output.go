package flush

import (
	"cmp"
	"context"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
)

// noRow stands for no hour and no day.
const noRow = -1

// output cuts a plan's series into rows, and lists each in the index wherever it is new.
type output struct {
	rows  *rows.Writer
	index *index.Builder
	run   format.Run
}

// addPlan leaves the last batches unwritten.
func (o *output) addPlan(ctx context.Context, plan *journal.Plan) (err error) {
	var batch []head.Flushing
	for {
		batch, err = plan.Next(batch[:0])
		if err != nil || len(batch) == 0 {
			return err
		}
		for i := range batch {
			o.run.Reset()
			plan.Read(&batch[i], &o.run)
			dropImpliedStarts(o.run.Points, newestBefore(plan, &batch[i]))
			if err := o.addSeries(ctx, &batch[i]); err != nil {
				return err
			}
			if !o.rows.Full() {
				continue
			}
			if err := table.InStep(ctx, o.rows.Write); err != nil {
				return err
			}
		}
	}
}

// addSeries takes the points that are in o.run.
func (o *output) addSeries(ctx context.Context, s *head.Flushing) error {
	points := o.run.Points
	if len(points) == 0 {
		return nil
	}
	// The series' bounds say nothing of its deletions.
	if format.Base(s.Earliest) != format.Base(s.Last) || slices.ContainsFunc(points, format.Point.IsDeletion) {
		slices.SortStableFunc(points, func(a, b format.Point) int { return cmp.Compare(a.T/format.Hour, b.T/format.Hour) })
	}
	completed := completedRow(s, points)
	listedDay := int64(noRow)
	for len(points) > 0 {
		row := firstRow(points)
		points = points[len(row):]
		base := format.Base(row[0].T)

		hourListed, dayListed := s.Indexed(base)
		if !hourListed && slices.ContainsFunc(row, isNoDeletion) {
			o.index.AddHour(s.ID, base)
			if !dayListed && format.DayStart(base) != listedDay {
				o.index.AddDay(s.ID, base)
				listedDay = format.DayStart(base)
			}
		}
		// One series can span enough days to fill the builder many times.
		if o.index.Full() {
			if err := table.InStep(ctx, o.index.Write); err != nil {
				return err
			}
		}
		o.rows.Add(s, base, &o.run, row, base == completed)
		if base == completed {
			completed = noRow
		}
	}
	if completed != noRow {
		o.rows.Add(s, completed, &o.run, nil, true)
	}
	return nil
}

// completedRow returns the hour in which the series stood, if the points move it on to a later one.
func completedRow(s *head.Flushing, byHour []format.Point) int64 {
	if s.NewestFlushed() < 0 {
		return noRow
	}
	stood := format.Base(s.NewestFlushed())
	if stood < format.Base(byHour[len(byHour)-1].T) {
		return stood
	}
	return noRow
}

// firstRow returns the points of the first hour.
func firstRow(byHour []format.Point) []format.Point {
	end := format.Base(byHour[0].T) + format.Hour
	if byHour[len(byHour)-1].T < end {
		return byHour
	}
	return byHour[:slices.IndexFunc(byHour, func(p format.Point) bool { return p.T >= end })]
}

func isNoDeletion(p format.Point) bool { return !p.IsDeletion() }

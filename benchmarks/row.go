package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
)

// errSkipped stands for the figures of a peer that was not run.
var errSkipped = errors.New("peers are off")

// figure is one side's measurement, or the reason that there is none.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// CPU is the cost of a whole load, or the mean cost of one query.
	CPU cpuSeconds `json:"cpu_seconds,omitzero"`
	// Answer is the size of a query's answer.
	Answer tally `json:"answer,omitzero"`
	// Hourly is the history of a soak.
	Hourly []float64 `json:"hourly,omitempty"`

	err error
}

func (f figure) named(name string) figure {
	f.Name = name
	return f
}

// median returns the middle figure, or one that failed.
func median(figures []figure) figure {
	if i := slices.IndexFunc(figures, func(f figure) bool { return f.err != nil }); i >= 0 {
		return figures[i]
	}
	slices.SortFunc(figures, func(a, b figure) int { return cmp.Compare(a.Value, b.Value) })
	return figures[len(figures)/2]
}

// target says how two figures are compared. A Must or Goal of 0 is none.
type target struct {
	Unit string  `json:"unit"`
	Must float64 `json:"must,omitempty"`
	Goal float64 `json:"goal,omitempty"`
	// AtMost makes Must and Goal upper bounds.
	AtMost bool `json:"at_most,omitempty"`

	inverse bool
}

// throughput wants our rate to be some times theirs.
func throughput(must, goal float64) target {
	return target{Unit: "M samples/s", Must: must, Goal: goal}
}

// speed wants their time to be some times ours.
func speed(must, goal float64) target {
	return target{Unit: "ms", Must: must, Goal: goal, inverse: true}
}

// cost wants our figure to be at most some times theirs.
func cost(unit string, must, goal float64) target {
	return target{Unit: unit, Must: must, Goal: goal, AtMost: true}
}

func (t target) reaches(ratio, bound float64) bool {
	if t.AtMost {
		return ratio <= bound
	}
	return ratio >= bound
}

// row is one line of the results.
type row struct {
	Suite string `json:"suite"`
	Work  string `json:"work"`
	target
	Ours    figure  `json:"ours"`
	Theirs  figure  `json:"theirs"`
	Ratio   float64 `json:"ratio,omitempty"`
	Verdict string  `json:"verdict"`
	Error   string  `json:"error,omitempty"`
}

func newRow(suite, work string, t target, ours, theirs figure) row {
	r := row{Suite: suite, Work: work, target: t, Ours: ours, Theirs: theirs}
	err := cmp.Or(ours.err, theirs.err)
	switch {
	case errors.Is(err, errSkipped):
		return r
	case err == nil && ours.Answer != theirs.Answer:
		err = fmt.Errorf("the answers differ: %+v from %s, %+v from %s", ours.Answer, ours.Name, theirs.Answer, theirs.Name)
	case err == nil && min(ours.Value, theirs.Value) <= 0:
		err = errors.New("a figure is 0, so there is no ratio")
	}
	if err != nil {
		r.Verdict, r.Error = "FAILED", err.Error()
		return r
	}
	r.Ratio = ours.Value / theirs.Value
	if t.inverse {
		r.Ratio = 1 / r.Ratio
	}
	switch {
	case t.Goal > 0 && t.reaches(r.Ratio, t.Goal):
		r.Verdict = "goal met"
	case t.Must > 0 && t.reaches(r.Ratio, t.Must):
		r.Verdict = "must met"
	case t.Must > 0:
		r.Verdict = "MISSED"
	case t.Goal > 0:
		r.Verdict = "short of goal"
	}
	return r
}

// compare adds a row to the results.
func (b *bench) compare(work string, t target, ours, theirs figure) {
	r := newRow(b.suite, work, t, ours, theirs)
	log.Println(r.markdown(), r.Error)
	b.report.Rows = append(b.report.Rows, r)
}

// within adds a row that holds memory to a fixed number of megabytes.
func (b *bench) within(work string, megabytes float64, memory figure) {
	b.compare(work, cost("MB", 1, 0), memory, figure{Name: "limit", Value: megabytes * max(b.scale, 1)})
}

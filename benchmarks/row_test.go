package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVerdicts(t *testing.T) {
	two, six := figure{Value: 2}, figure{Value: 6}
	for name, c := range map[string]struct {
		target       target
		ours, theirs figure
		ratio        float64
		verdict      string
	}{
		"higher rate":       {throughput(2, 3), six, two, 3, "goal met"},
		"shorter time":      {speed(2, 4), two, six, 3, "must met"},
		"longer time":       {speed(1, 2), six, two, 1.0 / 3, "MISSED"},
		"higher cost":       {cost("MB", 1.5, 1), six, two, 3, "MISSED"},
		"goal alone":        {cost("MB", 0, 1), six, two, 3, "short of goal"},
		"no peer":           {speed(1, 2), two, figure{err: errSkipped}, 0, ""},
		"fault and no peer": {speed(1, 2), figure{err: errors.New("lost")}, figure{err: errSkipped}, 0, "FAILED"},
		"other answer": {
			speed(1, 2), figure{Value: 2, Answer: tally{1, 59}}, figure{Value: 6, Answer: tally{1, 60}}, 0, "FAILED",
		},
	} {
		r := newRow("", name, c.target, c.ours, c.theirs)
		require.Equal(t, c.verdict, r.Verdict, name)
		require.InDelta(t, c.ratio, r.Ratio, 1e-9, name)
	}
}

package guard

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/relabel"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/labelset"
)

var someRules = []string{
	`{action: drop, source_labels: [a, b], regex: '1;2'}`,
	`{action: keep, source_labels: [c], regex: '[^3]*'}`,
	`{action: dropequal, source_labels: [a], target_label: d}`,
	`{action: keepequal, source_labels: [e], target_label: f}`,
	`{action: labeldrop, regex: 'a|d'}`,
	`{action: labelkeep, regex: '[^c]'}`,
	`{source_labels: [a], target_label: b}`,
	`{source_labels: [c, a], regex: '(.);(.)', replacement: '$2$1', target_label: a}`,
	`{source_labels: [b], regex: '1', replacement: '', target_label: d}`,
	`{target_label: c, replacement: X}`,
	`{action: lowercase, source_labels: [b, d], target_label: a}`,
	`{action: uppercase, source_labels: [a], target_label: a}`,
	`{action: hashmod, source_labels: [a, c], modulus: 3, target_label: b}`,
	`{source_labels: [a], regex: '([a-d])', replacement: '', target_label: '$1'}`,
	`{action: labelmap, regex: 'a|b', replacement: d}`,
}

func TestRelabellingInPartsMatchesPrometheus(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	inParts, kept := 0, 0
	for range 500 {
		var rules []string
		for range 1 + random.IntN(5) {
			rules = append(rules, someRules[random.IntN(len(someRules))])
		}
		limits, err := ParseLimits([]byte("relabel: ["+strings.Join(rules, ",")+"]"), Limits{})
		require.NoError(t, err)
		var table labelset.Table
		r := newRelabeller(limits.Relabel, &table)
		if r.inParts {
			inParts++
		}
		for range 60 {
			sent := map[string]string{}
			for _, name := range [...]string{"a", "b", "c", "d"} {
				sent[name] = [...]string{"", "1", "2", "3", "b", "X"}[random.IntN(6)]
			}
			ls := labels.FromMap(sent)
			got, want := r.apply(table.Of(ls)), labels.NewBuilder(ls)
			require.Equal(t, relabel.ProcessBuilder(want, limits.Relabel...), got.keep, "%v of %v", rules, ls)
			if got.keep {
				require.Equal(t, want.Labels().String(), got.labels.Labels().String(), "%v of %v", rules, ls)
				kept++
			}
		}
	}
	require.Greater(t, inParts, 200)
	require.Greater(t, kept, 10_000)
}

func TestRelabellingAFloodTakesBoundedMemory(t *testing.T) {
	const series, rules = 3000, 50
	limits, err := ParseLimits([]byte("relabel: ["+strings.Repeat("{action: drop, source_labels: [id], regex: x},", rules)+"]"), Limits{})
	require.NoError(t, err)
	var table labelset.Table
	r := newRelabeller(limits.Relabel, &table)
	for n := range series {
		require.Equal(t, digits(n), r.apply(table.Of(labels.FromStrings("id", digits(n)))).labels[0].Value)
	}
	require.Less(t, table.Size(), series*rules/2)
}

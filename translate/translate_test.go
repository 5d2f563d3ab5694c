package translate_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cockroachdb/datadriven"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/translate"
)

// A case is quoted names, one a line. The argument allow adds characters to the alphabet.
func TestEscape(t *testing.T) {
	datadriven.RunTest(t, "testdata/escape", func(t *testing.T, data *datadriven.TestData) string {
		var allowed string
		data.MaybeScanArgs(t, "allow", &allowed)
		alphabet := translate.NewAlphabet(allowed)
		var lines []string
		for quoted := range strings.SplitSeq(data.Input, "\n") {
			name, err := strconv.Unquote(quoted)
			require.NoError(t, err, data.Pos)
			stored := alphabet.Escape(name)
			require.Equal(t, name, alphabet.Unescape(stored), data.Pos)
			lines = append(lines, stored)
		}
		return strings.Join(lines, "\n")
	})
}

func checkOneToOne(t *testing.T, alphabet translate.Alphabet, name string) {
	t.Helper()
	stored := alphabet.Escape(name)
	require.Equal(t, name, alphabet.Unescape(stored))
	require.NotContains(t, stored, " ")
	for _, r := range stored {
		require.Less(t, r, rune(256))
	}
	// Whatever a TSD stores is the stored form of exactly the name that we show.
	require.Equal(t, stored, alphabet.Escape(alphabet.Unescape(stored)))
	if legal := strings.Trim(name, "_x0123456789ABCDEFa") == ""; legal {
		require.Equal(t, name, alphabet.Escape(alphabet.Unescape(name)))
	}
}

func TestEscapeIsOneToOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"_", "x", "_x", "003A", "005F", "_x003A_", "_x005F_", "0041", "a", ":", " ",
		"é", "日", "😀", "\uFFFD", "D800", "FFFD",
	}
	for _, alphabet := range []translate.Alphabet{translate.NewAlphabet(""), translate.NewAlphabet(":")} {
		for range 20_000 {
			var name strings.Builder
			for range 1 + random.IntN(7) {
				name.WriteString(pieces[random.IntN(len(pieces))])
			}
			checkOneToOne(t, alphabet, name.String())
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("a_x005F_x003A_b")
	alphabet := translate.NewAlphabet("")
	f.Fuzz(func(t *testing.T, name string) {
		if utf8.ValidString(name) {
			checkOneToOne(t, alphabet, name)
		}
	})
}

func TestTags(t *testing.T) {
	var b labels.ScratchBuilder
	for _, ls := range []labels.Labels{
		labels.FromStrings("__name__", "up"), labels.FromStrings("__name__", "up", "A", "1", "z", "none"),
	} {
		metric, tags := translate.ToTags(ls)
		require.NotEmpty(t, tags)
		require.Equal(t, ls, translate.ToLabels(&b, metric, tags))
	}
	foreign := translate.ToLabels(&b, "up", []translate.Tag{{Key: "__name__", Value: "other"}})
	require.Equal(t, labels.FromStrings("__name__", "up", "exported___name__", "other"), foreign)
}

func TestConditions(t *testing.T) {
	metric, required := translate.Conditions([]*labels.Matcher{
		labels.MustNewMatcher(labels.MatchRegexp, "__name__", "a|b|c"),
		labels.MustNewMatcher(labels.MatchNotEqual, "__name__", "b"),
		labels.MustNewMatcher(labels.MatchRegexp, "optional", "x|"),
		labels.MustNewMatcher(labels.MatchNotEqual, "other", "x"),
		labels.MustNewMatcher(labels.MatchRegexp, "host", "web.*"),
	})
	values, listed := metric.Values()
	require.True(t, listed)
	require.ElementsMatch(t, []string{"a", "c"}, values)
	require.Len(t, required, 1)
	_, listed = required[0].Values()
	require.False(t, listed)
	require.True(t, required[0].Accepts("web1"))
	require.False(t, required[0].Accepts("aweb"))
}

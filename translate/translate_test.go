package translate_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/translate"
)

func TestEscape(t *testing.T) {
	stock := translate.NewAlphabet("")
	for name, stored := range map[string]string{
		"sys.cpu.user":   "sys.cpu.user",
		"linux_x86_64":   "linux_x86_64",
		"café/ß-1":       "café/ß-1",
		"localhost:9090": "localhost_x003A_9090",
		"a b\n":          "a_x0020_b_x000A_",
		"日😀":             "_x65E5__x1F600_",
		"x86_x:":         "x86_x005F_x_x003A_",
		"a_x003A_b":      "a_x005F_x003A_b",
		"a_x0041_b":      "a_x0041_b",
		"a_x003a_b":      "a_x003a_b",
		"\x00":           "_x0000_",
	} {
		require.Equal(t, stored, stock.Escape(name))
		require.Equal(t, name, stock.Unescape(stored))
	}
	require.Equal(t, "a:b_x0020__x65E5_", translate.NewAlphabet(":日").Escape("a:b 日"))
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
	pieces := []string{"_", "x", "_x", "003A", "005F", "_x003A_", "_x005F_", "0041", "a", ":", " ", "é", "日", "😀", "\uFFFD", "D800", "FFFD"}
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
	for _, ls := range []labels.Labels{labels.FromStrings("__name__", "up"), labels.FromStrings("__name__", "up", "A", "1", "z", "none")} {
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

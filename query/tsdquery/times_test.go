package tsdquery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

func TestParseTime(t *testing.T) {
	now := time.UnixMilli(1_700_000_000_000).In(time.FixedZone("", 3600))
	datadriven.RunTest(t, "testdata/times", func(t *testing.T, data *datadriven.TestData) string {
		var lines []string
		for text := range strings.SplitSeq(data.Input, "\n") {
			millis, err := ParseTime(text, now)
			if err != nil {
				require.ErrorAs(t, err, new(*RequestError), text)
				lines = append(lines, fmt.Sprintf("%q is invalid", text))
				continue
			}
			lines = append(lines, fmt.Sprintf("%q is %d", text, millis))
		}
		return strings.Join(lines, "\n")
	})
}

func TestCalendarBuckets(t *testing.T) {
	for _, c := range []struct{ interval, zone, at, start, next string }{
		{"1d", "America/New_York", "2023-11-05T12:00:00-05:00", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		{"1d", "America/Sao_Paulo", "2018-11-03T23:30:00-03:00", "2018-11-03T00:00:00-03:00", "2018-11-04T01:00:00-02:00"},
		{"1d", "Pacific/Apia", "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"1h", "Asia/Kolkata", "2023-11-14T10:20:00+05:30", "2023-11-14T10:00:00+05:30", "2023-11-14T11:00:00+05:30"},
		{"7m", "UTC", "2023-11-14T01:00:00Z", "2023-11-14T00:56:00Z", "2023-11-14T01:03:00Z"},
		{"1w", "UTC", "2023-11-14T01:00:00Z", "2023-11-12T00:00:00Z", "2023-11-19T00:00:00Z"},
		{"3n", "UTC", "2023-11-14T01:00:00Z", "2023-10-01T00:00:00Z", "2024-01-01T00:00:00Z"},
		{"1y", "UTC", "2023-11-14T01:00:00Z", "2023-01-01T00:00:00Z", "2024-01-01T00:00:00Z"},
	} {
		millis := func(text string) int64 {
			parsed, err := time.Parse(time.RFC3339, text)
			require.NoError(t, err)
			return parsed.UnixMilli()
		}
		interval, err := parseDuration(c.interval)
		require.NoError(t, err)
		zone, err := loadZone(c.zone, nil)
		require.NoError(t, err)
		b := buckets{interval, zone}
		require.Equal(t, millis(c.start), b.floor(millis(c.at)), c)
		require.Equal(t, millis(c.next), b.next(millis(c.start)), c)
	}
}

package tsdquery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParseTime(t *testing.T) {
	now := time.UnixMilli(1_700_000_000_000).In(time.FixedZone("", 3600))
	for text, want := range map[string]int64{
		"now": 1_700_000_000_000, "90s-ago": 1_699_999_910_000, "1N-AGO": 1_697_408_000_000, "100y-ago": 0,
		"0": 0, "1700000000": 1_700_000_000_000, "17000000001": 17_000_000_001, "5ms": 5,
		"1700000000.25": 1_700_000_000_250, "2023/11/14": 1_699_916_400_000,
		"2023/11/14 23:13": 1_699_999_980_000, "2023/11/14-23:13:20": 1_700_000_000_000,
	} {
		got, err := ParseTime(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-5", "0h-ago", "1.5h-ago", "h-ago", "2023-11-14", "2023/13/01", "1700000000.1234", "17000000000000", "999999999999y-ago"} {
		_, err := ParseTime(text, now)
		require.ErrorAs(t, err, new(*RequestError), text)
	}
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

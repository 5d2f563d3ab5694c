//go:build integration

package opentsdb

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/tests/cluster"
)

// element is one result of /api/query, in a form that compares exactly.
type element struct {
	Metric            string
	Tags              map[string]string
	AggregateTags     []string
	TSUIDs            []string
	Annotations       []annotation.Annotation
	GlobalAnnotations []annotation.Annotation
	Query             struct {
		Index      int
		Aggregator string
		Downsample string
		Rate       bool
		Tags       map[string]string
	}
	Points points `json:"dps"`
}

type point struct {
	Time int64
	// Value keeps integers and floats apart. Java does not always print the
	// fewest digits, so floats are printed afresh.
	Value string
}

// points keeps the order of an object's keys, and repeated ones.
type points []point

func (p *points) UnmarshalJSON(data []byte) error {
	words := strings.FieldsFunc(string(data), func(r rune) bool { return strings.ContainsRune(`{}[],:`, r) })
	for pair := range slices.Chunk(words, 2) {
		at, err := strconv.ParseInt(strings.Trim(pair[0], `"`), 10, 64)
		if err != nil {
			return err
		}
		value := pair[1]
		if number, err := strconv.ParseFloat(value, 64); err == nil && strings.Contains(value, ".") {
			value = fmt.Sprint("float ", number)
		}
		*p = append(*p, point{at, value})
	}
	return nil
}

func parseAnswer(t require.TestingT, body string) []element {
	var elements []element
	require.NoError(t, json.Unmarshal([]byte(body), &elements), body)
	for i := range elements {
		e := &elements[i]
		slices.Sort(e.AggregateTags)
		// Stock leaves an empty list where the only annotations lie in the margin.
		e.Annotations = append([]annotation.Annotation(nil), e.Annotations...)
		e.GlobalAnnotations = append([]annotation.Annotation(nil), e.GlobalAnnotations...)
	}
	return elements
}

// rawQuery asks for every point of a metric, from a day before the epoch until now.
func rawQuery(metric string) string {
	return fmt.Sprintf(`{"start":%d,"msResolution":true,"showTSUIDs":true,"queries":[{"aggregator":"none","metric":%q}]}`,
		epoch-86400, metric)
}

func raw(t require.TestingT, server *cluster.Server, metric string) []element {
	got, err := send(server, http.MethodPost, "/api/query", rawQuery(metric))
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, got.status, got.body)
	return parseAnswer(t, got.body)
}

func countPoints(elements []element) (n int) {
	for _, e := range elements {
		n += len(e.Points)
	}
	return n
}

// requireSame checks that two servers hold the same points of a metric, and how many.
func requireSame(t *testing.T, stock, ours *cluster.Server, metric string, count int) {
	t.Helper()
	want := raw(t, stock, metric)
	require.Equal(t, count, countPoints(want), metric)
	require.Equal(t, want, raw(t, ours, metric), metric)
}

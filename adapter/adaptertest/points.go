package adaptertest

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Point is a sample as /api/put takes it.
type Point struct {
	Metric    string            `json:"metric"`
	Timestamp int64             `json:"timestamp"`
	Value     float64           `json:"value"`
	Tags      map[string]string `json:"tags,omitempty"`
}

// Explosion returns current points of a metric whose tag has a new value in
// each, numbered from first.
func Explosion(metric, tag string, first, count int) []Point {
	points := make([]Point, count)
	for i := range points {
		points[i] = Point{metric, time.Now().Unix(), 1, map[string]string{tag: "v" + strconv.Itoa(first+i)}}
	}
	return points
}

// Put sends points to /api/put.
func (s *Server) Put(t testing.TB, points ...Point) (status int, reply string) {
	t.Helper()
	body, err := json.Marshal(points)
	require.NoError(t, err)
	return s.Do(t, http.MethodPost, "/api/put", string(body))
}

// MustPut is Put for points that must all be stored.
func (s *Server) MustPut(t testing.TB, points ...Point) {
	t.Helper()
	status, reply := s.Put(t, points...)
	require.Equal(t, http.StatusNoContent, status, reply)
}

// At returns a Server that only talks to a promtsd which runs elsewhere.
func At(url string) *Server {
	_, address, _ := strings.Cut(url, "://")
	return &Server{URL: url, Address: address, Client: &http.Client{Timeout: time.Minute}}
}

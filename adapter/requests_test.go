package adapter

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRequestLimitSparesHealthChecks(t *testing.T) {
	options := DefaultOptions()
	options.Listen = "127.0.0.1:0"
	s, err := Listen(options)
	require.NoError(t, err)
	defer s.Shutdown(t.Context())
	for range maxRequests {
		s.requests <- struct{}{}
		defer func() { <-s.requests }()
	}

	refused := httptest.NewRecorder()
	s.serveHTTP(refused, httptest.NewRequest(http.MethodPost, "/api/v1/write", nil))
	require.Equal(t, http.StatusServiceUnavailable, refused.Code)
	require.Contains(t, refused.Body.String(), "limit of 4096 requests in flight")
	require.HTTPSuccess(t, s.serveHTTP, http.MethodGet, "/-/healthy", nil)
}

package manage_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/manage"
)

func TestRoutesKeepOpenTSDBsConventions(t *testing.T) {
	s := adaptertest.Start(t)
	for _, path := range []string{manage.ImportPath, "/api/v1/promtsd/import", "/api/PROMTSD/import/more"} {
		status, reply := s.Do(t, http.MethodPost, path, "m 1700000000 1 a=b")
		require.Equal(t, http.StatusOK, status, path)
		require.JSONEq(t, `{"stored":1,"refused":[]}`, reply, path)
	}
	require.Regexp(t, `"tsd.datapoints.added","timestamp":\d+,"value":"3"`, s.Get(t, "/api/stats"))

	status, reply := s.Do(t, http.MethodGet, manage.ImportPath, "")
	require.Equal(t, http.StatusMethodNotAllowed, status)
	require.Contains(t, reply, `{"error":{"code":405,"message":"Method not allowed"`)
}

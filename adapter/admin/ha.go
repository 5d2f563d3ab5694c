package admin

import (
	"net/http"

	"github.com/promtsd/promtsd/adapter/ha"
)

// haClusters lists the clusters of Prometheus replicas, by name.
func (a *API) haClusters(*http.Request) ([]ha.Status, error) {
	return a.options.Replicas.Clusters(), nil
}

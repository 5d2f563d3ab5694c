package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// client bounds every request to a server.
var client = &http.Client{Timeout: time.Minute}

// Query evaluates PromQL at one time. The result is a model.Vector or a model.Matrix. A warning is an error.
func Query[Result model.Value](ctx context.Context, s *Server, expression string, at time.Time) (result Result, err error) {
	connection, err := api.NewClient(api.Config{Address: s.URL, Client: client})
	if err != nil {
		return result, err
	}
	value, warnings, _, err := v1.NewAPI(connection).Query(ctx, expression, at)
	if err != nil {
		return result, fmt.Errorf("%s: %w", expression, err)
	}
	if len(warnings) > 0 {
		return result, fmt.Errorf("%s: warnings: %q", expression, warnings)
	}
	result, isResult := value.(Result)
	if !isResult {
		return result, fmt.Errorf("%s: the result is a %s", expression, value.Type())
	}
	return result, nil
}

// OwnMetric returns the series of one metric on the server's /metrics.
func (s *Server) OwnMetric(ctx context.Context, name string) (model.Vector, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil || families[name] == nil {
		return nil, err
	}
	return expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families[name])
}

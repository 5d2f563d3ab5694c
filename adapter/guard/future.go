package guard

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
)

const defaultMaxFuture = 48 * time.Hour

// FutureLimit is max_future: how far ahead of the clock a sample may be dated.
type FutureLimit struct {
	// Lead is 0 for no limit.
	Lead time.Duration
	// Chosen says that the limits file has the key. Only then does it bind the
	// protocols that carry forecasts.
	Chosen bool
}

// UnmarshalYAML reads a duration.
func (f *FutureLimit) UnmarshalYAML(node *yaml.Node) error {
	lead, err := model.ParseDuration(node.Value)
	if err != nil {
		return fmt.Errorf("%q must be a duration such as 48h or 30d, or 0 for no limit", node.Value)
	}
	*f = FutureLimit{Lead: time.Duration(lead), Chosen: true}
	return nil
}

// MarshalYAML writes a duration.
func (f FutureLimit) MarshalYAML() (any, error) { return model.Duration(f.Lead).String(), nil }

// IsZero keeps the default out of a written file, where it would bind more protocols.
func (f FutureLimit) IsZero() bool { return !f.Chosen }

// Comment returns the line that stands for the default in a written file, or "".
func (f FutureLimit) Comment() string {
	if f.Chosen {
		return ""
	}
	return fmt.Sprintf("# max_future: %s (only remote write and OTLP, until the file sets it)\n", model.Duration(f.Lead))
}

// MaxFuture returns how far ahead a protocol's samples may be dated, or 0 for no
// limit, and whether those beyond are only to be reported.
func (g *Guard) MaxFuture(carriesForecasts bool) (lead time.Duration, dryRun bool) {
	limits := g.limits.Load()
	if carriesForecasts && !limits.MaxFuture.Chosen {
		return 0, limits.DryRun
	}
	return limits.MaxFuture.Lead, limits.DryRun
}

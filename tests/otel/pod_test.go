//go:build integration

package otel

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
)

const (
	// patience bounds an export with all its retries.
	patience = 3 * time.Minute
	// smallBasket is a bound of the explicit histogram.
	smallBasket = 10
)

// counts is what a pod has done.
type counts struct {
	orders, refunds              float64
	baskets, smallBaskets, items float64
	parcels, grams               float64
}

// pod is one instance of a program. It exports only when it is told to.
type pod struct {
	name     string
	provider *sdk.MeterProvider
	orders   metric.Int64Counter
	baskets  metric.Int64Histogram
	parcels  metric.Int64Histogram
	made     counts
}

func runPod(t *testing.T, name, url string) *pod {
	exporter, err := otlpmetrichttp.New(t.Context(),
		otlpmetrichttp.WithEndpointURL(url+"/api/v1/otlp/v1/metrics"),
		otlpmetrichttp.WithTemporalitySelector(sdk.DeltaTemporalitySelector),
		otlpmetrichttp.WithTimeout(patience),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{
			Enabled: true, InitialInterval: 50 * time.Millisecond, MaxInterval: 200 * time.Millisecond, MaxElapsedTime: patience,
		}))
	require.NoError(t, err)
	exponential := sdk.Stream{Aggregation: sdk.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}}
	p := &pod{name: name, provider: sdk.NewMeterProvider(
		sdk.WithResource(resource.NewSchemaless(
			attribute.String("service.name", "shop"), attribute.String("service.instance.id", name))),
		sdk.WithReader(sdk.NewPeriodicReader(exporter, sdk.WithInterval(time.Hour), sdk.WithTimeout(patience))),
		sdk.WithView(sdk.NewView(sdk.Instrument{Name: "shop.parcel"}, exponential)),
	)}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = p.provider.Shutdown(ctx) // A test that passes has exported everything.
	})
	meter := p.provider.Meter("shop")
	p.orders, err = meter.Int64Counter("shop.orders")
	require.NoError(t, err)
	p.baskets, err = meter.Int64Histogram("shop.basket", metric.WithExplicitBucketBoundaries(1, smallBasket, 100))
	require.NoError(t, err)
	p.parcels, err = meter.Int64Histogram("shop.parcel")
	require.NoError(t, err)
	return p
}

// sell records some sales. Their numbers are whole, so that sums are exact.
func (p *pod) sell(ctx context.Context, random *rand.Rand, sales int) {
	for range sales {
		p.orders.Add(ctx, 1, metric.WithAttributes(attribute.String("kind", "sale")))
		p.made.orders++

		items := 1 + random.Int64N(3*smallBasket)
		p.baskets.Record(ctx, items)
		p.made.baskets++
		p.made.items += float64(items)
		if items <= smallBasket {
			p.made.smallBaskets++
		}

		// The range varies, and with it the scale of each export.
		grams := random.Int64N(2 << random.IntN(16))
		p.parcels.Record(ctx, grams)
		p.made.parcels++
		p.made.grams += float64(grams)
	}
}

func (p *pod) refund(ctx context.Context, orders int64) {
	p.orders.Add(ctx, orders, metric.WithAttributes(attribute.String("kind", "refund")))
	p.made.refunds += float64(orders)
}

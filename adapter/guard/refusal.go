package guard

import (
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/internal/labelset"
)

// Reason is why something was refused: the setting's name, where there is one.
type Reason string

// The reasons for a refusal.
const (
	MaxTags                   Reason = "max_tags"
	MaxNameBytes              Reason = "max_name_bytes"
	MaxValueBytes             Reason = "max_value_bytes"
	MaxSeries                 Reason = "max_series"
	MaxSeriesPerMetric        Reason = "max_series_per_metric"
	MaxValuesPerTag           Reason = "max_values_per_tag"
	MaxNewUIDsPerDay          Reason = "max_new_uids_per_day"
	MaxNewUIDsPerMetricPerDay Reason = "max_new_uids_per_metric_per_day"
	CreateMetrics             Reason = "create_metrics"
	CreateTagKeys             Reason = "tsd.core.auto_create_tagks"
	CreateTagValues           Reason = "tsd.core.auto_create_tagvs"
	UIDSpaceFull              Reason = "uid_space_full"
	InvalidLabels             Reason = "invalid_labels"
	InvalidSample             Reason = "invalid_sample"
	InvalidMetadata           Reason = "invalid_metadata"
	InvalidRequest            Reason = "invalid_request"
	DuplicateSample           Reason = "duplicate_sample"
	Temporality               Reason = "temporality"
	ReadOnly                  Reason = "read_only"
	TimeOutOfRange            Reason = "time_out_of_range"
	Retention                 Reason = "retention"
	MaxFuture                 Reason = "max_future"
	MaxClusters               Reason = "max_clusters"
)

var reasons = [...]Reason{
	MaxTags, MaxNameBytes, MaxValueBytes, MaxSeries, MaxSeriesPerMetric, MaxValuesPerTag,
	MaxNewUIDsPerDay, MaxNewUIDsPerMetricPerDay, CreateMetrics, CreateTagKeys, CreateTagValues, UIDSpaceFull,
	InvalidLabels, InvalidSample, InvalidMetadata, InvalidRequest, DuplicateSample, Temporality, ReadOnly,
	TimeOutOfRange, Retention, MaxFuture, MaxClusters,
}

// Refusal says why something will not be stored, however often it is sent.
type Refusal struct { //nolint:errname // It is a verdict first, and an error only for a parser to return.
	Reason Reason
	Metric string
	// Message names the setting and the offender.
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Senders log about 1 KiB of a reply.
const (
	maxQuotedBytes = 100
	maxSeriesBytes = 500
)

func digits(n int) string { return strconv.Itoa(n) }

// hasBytesOver words the fault of a text that is too long.
func hasBytesOver(text string, limit int) string {
	return "has " + digits(len(text)) + " bytes, and the limit is " + digits(limit)
}

func quote(text string) string { return string(appendQuoted(nil, text)) }

func appendQuoted(dst []byte, text string) []byte {
	if len(text) > maxQuotedBytes {
		return append(strconv.AppendQuote(dst, text[:maxQuotedBytes]), "..."...)
	}
	return strconv.AppendQuote(dst, text)
}

// RefuseSeries returns a refusal that names a series and its fault.
func RefuseSeries(reason Reason, set labelset.Set, fault string) *Refusal {
	message := make([]byte, 0, 256)
	message = append(message, reason...)
	message = append(message, ": series {"...)
	start := len(message)
	for i, l := range set {
		if i > 0 {
			message = append(message, ", "...)
		}
		if len(l.Name) <= maxQuotedBytes && model.LegacyValidation.IsValidLabelName(l.Name) {
			message = append(message, l.Name...)
		} else {
			message = appendQuoted(message, l.Name)
		}
		message = append(message, '=')
		message = appendQuoted(message, l.Value)
		if len(message)-start > maxSeriesBytes {
			message = append(message, ", ..."...)
			break
		}
	}
	refusal := &Refusal{Reason: reason, Message: string(message) + "} is refused: " + fault}
	if metric := set.Metric(); metric != nil {
		refusal.Metric = strings.Clone(metric.Value) // or it would keep its table's text alive
	}
	return refusal
}

func refuseName(reason Reason, metric string, name newName, fault string) *Refusal {
	var message strings.Builder
	message.WriteString(string(reason) + ": " + name.String())
	if metric != "" && metric != name.Text {
		message.WriteString(" in metric " + quote(metric))
	}
	message.WriteString(" is refused: " + fault)
	return &Refusal{Reason: reason, Metric: metric, Message: message.String()}
}

package tsdquery

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// A query skips the names that it does not know, since dashboards add their own.
// A deletion must not: a misspelt "filters" or "end" would widen it.
const (
	deletionParams = `start end m tsuid timezone tz use_calendar useCalendar ms arrays padding method_override serializer
		show_tsuids show_query show_stats show_summary no_annotations global_annotations`
	deletionFields = `start end timezone useCalendar queries delete msResolution padding options
		showTSUIDs showQuery showStats showSummary noAnnotations globalAnnotations overrideByteLimit overrideDataPointLimit`
	deletionSubQueryFields = `aggregator metric tsuids tags filters explicitTags downsample rate rateOptions index
		rollupUsage preAggregate percentiles showHistogramBuckets useFuzzyFilter useMultiGets`
)

// CheckDeletionParams refuses a deletion by URL that has an unknown parameter.
func CheckDeletionParams(params url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if !slices.Contains(strings.Fields(deletionParams), name) {
			return invalid("Nothing was deleted: the parameter '%s' is unknown", name)
		}
	}
	return nil
}

// CheckDeletionJSON refuses a deletion by POST that has an unknown field, or a
// parameter in its URL that only the body can give.
func CheckDeletionJSON(body []byte, params url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if name != "arrays" && name != "serializer" {
			return invalid("Nothing was deleted: a POST does not read the parameter '%s' from its URL", name)
		}
	}
	var request struct{ Queries []json.RawMessage }
	err := json.Unmarshal(body, &request)
	if err != nil {
		return invalid("Unable to parse the given JSON: %v", err)
	}
	for _, q := range request.Queries {
		if err := checkFields(q, deletionSubQueryFields); err != nil {
			return err
		}
	}
	return checkFields(body, deletionFields)
}

// checkFields ignores case, as the decoder of requests does.
func checkFields(object []byte, known string) error {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(object, &fields)
	if err != nil {
		return invalid("Unable to parse the given JSON: %v", err)
	}
	names := strings.Fields(strings.ToLower(known))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(names, strings.ToLower(name)) {
			return invalid("Nothing was deleted: the field '%s' is unknown in that place", name)
		}
	}
	return nil
}

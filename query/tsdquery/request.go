package tsdquery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Request is an /api/query request. Its JSON form is the body of a POST.
type Request struct {
	Start       Text       `json:"start"`
	End         Text       `json:"end"`
	Timezone    string     `json:"timezone"`
	UseCalendar Flag       `json:"useCalendar"`
	Queries     []SubQuery `json:"queries"`

	Millis            Flag `json:"msResolution"`
	ShowTSUIDs        Flag `json:"showTSUIDs"`
	ShowQuery         Flag `json:"showQuery"`
	ShowStats         Flag `json:"showStats"`
	ShowSummary       Flag `json:"showSummary"`
	NoAnnotations     Flag `json:"noAnnotations"`
	GlobalAnnotations Flag `json:"globalAnnotations"`
	Delete            Flag `json:"delete"`
	// Arrays asks for points as pairs. It is only ever given in the URL.
	Arrays bool `json:"-"`
}

// SubQuery selects series, and says how to reduce them.
type SubQuery struct {
	Aggregator   string       `json:"aggregator"`
	Metric       string       `json:"metric"`
	TSUIDs       []string     `json:"tsuids"`
	Downsample   string       `json:"downsample"`
	Rate         Flag         `json:"rate"`
	RateOptions  *RateOptions `json:"rateOptions"`
	Filters      []Filter     `json:"filters"`
	ExplicitTags Flag         `json:"explicitTags"`

	// These ask for data that promtsd does not read. They are here to be refused.
	RollupUsage      string `json:"rollupUsage,omitempty"`
	PreAggregate     Flag   `json:"preAggregate,omitempty"`
	Percentiles      []Text `json:"percentiles,omitempty"`
	HistogramBuckets Flag   `json:"showHistogramBuckets,omitempty"`
}

// UnmarshalJSON reads both tags and filters into Filters. All must hold, where
// stock lets the later of the two replace the earlier, even when it is empty.
func (q *SubQuery) UnmarshalJSON(data []byte) error {
	type plain SubQuery
	return json.Unmarshal(data, &struct {
		*plain
		Tags    unmarshalFunc `json:"tags"`
		Filters unmarshalFunc `json:"filters"`
	}{
		plain: (*plain)(q),
		Tags: func(data []byte) error {
			var tags map[string]Text
			if err := json.Unmarshal(data, &tags); err != nil {
				return err
			}
			for _, key := range slices.Sorted(maps.Keys(tags)) {
				filter, err := shorthandFilter(key, string(tags[key]), true)
				if err != nil {
					return err
				}
				q.Filters = append(q.Filters, filter)
			}
			return nil
		},
		Filters: func(data []byte) error {
			var filters []Filter
			err := json.Unmarshal(data, &filters)
			q.Filters = append(q.Filters, filters...)
			return err
		},
	})
}

type unmarshalFunc func([]byte) error

func (f unmarshalFunc) UnmarshalJSON(data []byte) error { return f(data) }

// RateOptions says how a rate treats a fall.
type RateOptions struct {
	Counter    Flag    `json:"counter"`
	CounterMax Integer `json:"counterMax"`
	ResetValue Integer `json:"resetValue"`
	DropResets Flag    `json:"dropResets"`
}

// UnmarshalJSON gives CounterMax its default.
func (o *RateOptions) UnmarshalJSON(data []byte) error {
	type plain RateOptions
	*o = RateOptions{CounterMax: math.MaxInt64}
	return json.Unmarshal(data, (*plain)(o))
}

// Clients rely on stock's JSON reader taking a number for a string, and the
// other way round. These types do the same.
type (
	// Text is a string, or a number or a boolean as it was written.
	Text string
	// Flag is a boolean, quoted or not.
	Flag bool
	// Integer is a number, quoted or not. A fraction is cut off.
	Integer int64
)

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], `"n{[`) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Flag) UnmarshalJSON(data []byte) error {
	if text := strings.Trim(string(data), `"`); text != "null" && text != "" {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%.40s is neither true nor false", data)
		}
		*f = Flag(value)
	}
	return nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Integer) UnmarshalJSON(data []byte) error {
	if text := strings.Trim(string(data), `"`); text != "null" && text != "" {
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			number, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return fmt.Errorf("%.40s is not a number", data)
			}
			value = truncate(number)
		}
		*n = Integer(value)
	}
	return nil
}

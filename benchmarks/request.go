package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

// request is a read, with the means to measure its answer.
type request struct {
	path    string
	headers map[string]string
	body    []byte
	tally   func(reply []byte) (tally, error)
}

// tally is the size of an answer. An item of a list counts as both.
type tally struct {
	Series int `json:"series"`
	Points int `json:"points"`
}

// promAPI returns a call of Prometheus's API, with pairs of parameter and value.
func promAPI(endpoint string, start, end time.Time, pairs ...string) string {
	params := url.Values{"start": {fmt.Sprint(start.Unix())}, "end": {fmt.Sprint(end.Unix())}}
	for i := 0; i < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
	}
	return "/api/v1/" + endpoint + "?" + params.Encode()
}

func rangeQuery(expression string, start, end time.Time, step time.Duration) request {
	path := promAPI("query_range", start, end, "query", expression, "step", fmt.Sprint(step.Seconds()))
	return request{path: path, tally: func(reply []byte) (t tally, err error) {
		var answer struct {
			Data struct {
				Result []struct{ Values []json.RawMessage }
			}
		}
		err = json.Unmarshal(reply, &answer)
		for _, series := range answer.Data.Result {
			t = tally{t.Series + 1, t.Points + len(series.Values)}
		}
		return t, err
	}}
}

// listing asks for label names, label values or series.
func listing(w workload.Workload, endpoint string, pairs ...string) request {
	return request{path: promAPI(endpoint, w.Start(), w.End, pairs...), tally: func(reply []byte) (tally, error) {
		var answer struct{ Data []json.RawMessage }
		err := json.Unmarshal(reply, &answer)
		return tally{len(answer.Data), len(answer.Data)}, err
	}}
}

func (s *server) countByPromQL(w workload.Workload, metric string) (int, error) {
	// A range leaves out its first instant, so it ends a millisecond early.
	params := url.Values{
		"query": {fmt.Sprintf("sum(count_over_time(%s[%ds]))", metric, int(w.Span.Seconds()))},
		"time":  {fmt.Sprint(w.End.Unix()-1, ".999")},
	}
	reply, err := s.call(request{path: "/api/v1/query?" + params.Encode()}, new(bytes.Buffer))
	if err != nil {
		return 0, err
	}
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if err := json.Unmarshal(reply, &answer); err != nil || len(answer.Data.Result) == 0 {
		return 0, err
	}
	count, err := answer.Data.Result[0].Value[1].Float64()
	return int(count), err
}

type tsdFilter struct {
	Type    string `json:"type"`
	Key     string `json:"tagk"`
	Filter  string `json:"filter"`
	GroupBy bool   `json:"groupBy"`
}

type tsdSubQuery struct {
	Metric     string      `json:"metric"`
	Aggregator string      `json:"aggregator"`
	Downsample string      `json:"downsample"`
	Rate       bool        `json:"rate"`
	Filters    []tsdFilter `json:"filters,omitempty"`
}

type tsdAnswer []struct{ DPS map[string]float64 }

// tsdQuery is an /api/query over the whole workload.
func tsdQuery(w workload.Workload, query tsdSubQuery) request {
	encoded, _ := json.Marshal(query) // Strings and booleans always encode.
	body := fmt.Appendf(nil, `{"start":%d,"end":%d,"queries":[%s]}`, w.Start().UnixMilli(), w.End.UnixMilli()-1, encoded)
	return request{path: "/api/query", headers: map[string]string{"Content-Type": "application/json"}, body: body,
		tally: func(reply []byte) (t tally, err error) {
			var answer tsdAnswer
			err = json.Unmarshal(reply, &answer)
			for _, series := range answer {
				t = tally{t.Series + 1, t.Points + len(series.DPS)}
			}
			return t, err
		}}
}

func (s *server) countByOpenTSDB(w workload.Workload, metric string) (count int, err error) {
	countAll := tsdSubQuery{Metric: metric, Aggregator: "zimsum", Downsample: "0all-count"}
	reply, err := s.call(tsdQuery(w, countAll), new(bytes.Buffer))
	if err != nil {
		return 0, err
	}
	var answer tsdAnswer
	err = json.Unmarshal(reply, &answer)
	for _, series := range answer {
		for _, n := range series.DPS {
			count += int(n)
		}
	}
	return count, err
}

// remoteRead asks for the whole workload's samples of the matching series.
func remoteRead(w workload.Workload, form prompb.ReadRequest_ResponseType, matchers ...*prompb.LabelMatcher) request {
	read := prompb.ReadRequest{
		Queries: []*prompb.Query{
			{StartTimestampMs: w.Start().UnixMilli(), EndTimestampMs: w.End.UnixMilli(), Matchers: matchers},
		},
		AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form},
	}
	encoded, _ := read.Marshal() // It has no field that can fail.
	r := request{path: "/api/v1/read", body: snappy.Encode(nil, encoded), tally: tallyChunks, headers: map[string]string{
		"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy", "X-Prometheus-Remote-Read-Version": "0.1.0",
	}}
	if form == prompb.ReadRequest_SAMPLES {
		r.tally = tallySamples
	}
	return r
}

func tallySamples(reply []byte) (t tally, err error) {
	plain, err := snappy.Decode(nil, reply)
	if err != nil {
		return t, err
	}
	var answer prompb.ReadResponse
	err = answer.Unmarshal(plain)
	for _, result := range answer.Results {
		for _, series := range result.Timeseries {
			t = tally{t.Series + 1, t.Points + len(series.Samples)}
		}
	}
	return t, err
}

func tallyChunks(reply []byte) (t tally, err error) {
	const checksumBytes = 4
	for len(reply) > 0 {
		size, n := binary.Uvarint(reply)
		if n <= 0 || uint64(len(reply)) < uint64(n+checksumBytes)+size {
			return t, errors.New("a frame is cut short")
		}
		var frame prompb.ChunkedReadResponse
		if err := frame.Unmarshal(reply[n+checksumBytes:][:size]); err != nil {
			return t, err
		}
		reply = reply[n+checksumBytes:][size:]
		// An hour of one series never needs a second frame.
		for _, series := range frame.ChunkedSeries {
			t.Series++
			for _, chunk := range series.Chunks {
				t.Points += int(binary.BigEndian.Uint16(chunk.Data))
			}
		}
	}
	return t, nil
}

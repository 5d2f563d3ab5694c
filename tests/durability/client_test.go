package durability

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gogo/protobuf/proto"
	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
)

// statusError is an answer other than the one that means success.
type statusError struct {
	status int
	body   []byte
}

func (e statusError) Error() string { return fmt.Sprintf("status %d: %s", e.status, e.body) }

func post(ctx context.Context, url string, header http.Header, body []byte, want int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != want {
		return nil, statusError{response.StatusCode, reply}
	}
	return reply, err
}

func postProto(ctx context.Context, url string, message proto.Message, want int) ([]byte, error) {
	wire, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}}
	return post(ctx, url, header, snappy.Encode(nil, wire), want)
}

func remoteWrite(ctx context.Context, url string, series ...prompb.TimeSeries) error {
	_, err := postProto(ctx, url+"/api/v1/write", &prompb.WriteRequest{Timeseries: series}, http.StatusNoContent)
	return err
}

// remoteRead returns the series whose name matches a regular expression.
func remoteRead(ctx context.Context, url, name string, start, end int64) ([]*prompb.TimeSeries, error) {
	matcher := &prompb.LabelMatcher{Type: prompb.LabelMatcher_RE, Name: "__name__", Value: name}
	query := &prompb.Query{StartTimestampMs: start, EndTimestampMs: end, Matchers: []*prompb.LabelMatcher{matcher}}
	reply, err := postProto(ctx, url+"/api/v1/read", &prompb.ReadRequest{Queries: []*prompb.Query{query}}, http.StatusOK)
	if err != nil {
		return nil, err
	}
	reply, err = snappy.Decode(nil, reply)
	if err != nil {
		return nil, err
	}
	var response prompb.ReadResponse
	if err := response.Unmarshal(reply); err != nil {
		return nil, err
	}
	return response.Results[0].Timeseries, nil
}

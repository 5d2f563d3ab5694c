package opentsdb

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

// put stores a batch of points. It always waits for storage, so ?sync adds nothing.
func (a *API) put(w http.ResponseWriter, r *http.Request) error {
	params := r.Form
	timeout, err := tsdhttp.IntParam(params, "sync_timeout", 0)
	if err != nil {
		a.jsonProtocol.RefuseUnread(httpio.Sender(r), err.Error())
		return err
	}
	body, err := tsdhttp.ReadText(w, r)
	if err != nil {
		a.jsonProtocol.RefuseWhole(httpio.Sender(r), 0, err)
		return err
	}
	defer body.Release()
	timedOut := func() bool { return false }
	if timeout > 0 && params.Has("sync") {
		timedOut = failAfter(w, time.Duration(timeout)*time.Millisecond)
	}
	result, err := a.storePoints(r.Context(), httpio.Sender(r), body.Bytes)
	if timedOut() {
		return nil
	}
	if err != nil {
		return err
	}
	status := http.StatusOK
	if len(result.Refused) > 0 {
		status = http.StatusBadRequest
	}
	if !params.Has("summary") && !params.Has("details") {
		if status != http.StatusOK && !resendsRefusals(r) {
			return &tsdhttp.Error{Code: status, Message: "One or more data points had errors", Details: result.Err().Error()}
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	out := bufio.NewWriter(tsdhttp.StartJSON(w, status))
	fmt.Fprintf(out, `{"success":%d,"failed":%d`, result.Samples, len(result.Refused))
	if timeout > 0 {
		fmt.Fprint(out, `,"timeouts":0`)
	}
	if params.Has("details") {
		writePutErrors(out, body.Bytes, result.Refused)
	}
	fmt.Fprint(out, "}")
	_ = out.Flush() // A sender that left needs no reply.
	return nil
}

// resendsRefusals recognises scollector, which queues a batch again after any
// status but 204. One refused point would stall it until it drops new ones.
// It replaces the path and the query of its URL, so only its name can tell.
func resendsRefusals(r *http.Request) bool {
	return strings.HasPrefix(r.UserAgent(), "Scollector/")
}

// refuseUnsupportedWrite reports the points of a write that only stock can take.
func (a *API) refuseUnsupportedWrite(r *http.Request) {
	endpoint := strings.ToLower(path.Base(r.URL.Path))
	takesPoints := endpoint == "rollup" || endpoint == "histogram"
	if r.Method == http.MethodPost && takesPoints {
		a.jsonProtocol.RefuseUnread(httpio.Sender(r), "/api/"+endpoint+" is not supported")
	}
}

// failAfter answers 503 once the time is up, while the commit, which cannot be
// called back, goes on. Leave w alone until timedOut has said false.
func failAfter(w http.ResponseWriter, timeout time.Duration) (timedOut func() bool) {
	answered := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		defer close(answered)
		w.Header().Set("Connection", "close")
		const message = "storage did not answer within the sync_timeout of %s; sending the points again is harmless"
		tsdhttp.WriteError(w, fmt.Errorf(message, timeout))
		_ = http.NewResponseController(w).Flush()
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		<-answered
		return true
	}
}

// putScratch is the memory of one put.
type putScratch struct {
	keys  []byte
	point jsonPoint
}

var putScratches = sync.Pool{New: func() any { return new(putScratch) }}

const maxPooledKeys = 8 << 20

func (a *API) storePoints(ctx context.Context, sender string, body []byte) (ingest.Result, error) {
	switch first := skipSpace(body, 0); {
	case first == len(body):
		return ingest.Result{}, tsdhttp.BadRequest("Missing request content")
	case body[first] != '{' && body[first] != '[':
		const fault = "The JSON must start as an object or an array"
		a.jsonProtocol.RefuseUnread(sender, fault)
		return ingest.Result{}, tsdhttp.BadRequest(fault)
	}
	// The keys take as much as the body.
	if err := httpio.AccountOf(ctx).Charge(len(body)); err != nil {
		return ingest.Result{}, err
	}
	scratch := putScratches.Get().(*putScratch)
	if cap(scratch.keys) < len(body) {
		scratch.keys = make([]byte, 0, len(body)+len(body)/8)
	}
	keys := scratch.keys[:0]
	p := &scratch.point
	request := a.jsonProtocol.Begin(sender)
	request.ChargeTo(ctx)
	request.OnRelease(func() {
		if cap(scratch.keys) <= maxPooledKeys {
			putScratches.Put(scratch)
		}
	})
	var refusal *guard.Refusal
	err := scanPoints(body, p, func() {
		point, fault := p.parse()
		if fault == "" {
			start := len(keys)
			keys = p.appendKey(keys)
			request.Add(keys[start:], point, nil)
			return
		}
		// Like faults share one refusal, or a body of "{}," would cost a hundred times its size.
		metric, _ := scalarText(p.metric)
		if refusal == nil || refusal.Message != fault || refusal.Metric != string(metric) {
			refusal = tsdtext.InvalidSample(metric, fault)
		}
		request.Refuse(refusal)
	})
	*p = jsonPoint{} // The pool must not keep the body alive.
	if err != nil {
		request.Abandon(err)
		return ingest.Result{}, tsdhttp.BadJSON(err)
	}
	if request.Len() == 0 {
		request.Discard()
		return ingest.Result{}, tsdhttp.BadRequest("No datapoints found in content")
	}
	return a.Commit(ctx, request)
}

// Commit stores a request, and counts its points in /api/stats.
func (a *API) Commit(ctx context.Context, request *ingest.Request) (ingest.Result, error) {
	result, err := request.Commit(ctx)
	if err == nil {
		a.counts.added.Add(int64(result.Samples))
		a.counts.refused.Add(int64(len(result.Refused)))
	}
	return result, err
}

// writePutErrors scans the body again to echo the refused points, so that the
// first scan need remember nothing.
func writePutErrors(out *bufio.Writer, body []byte, refused []ingest.Refused) {
	type echo struct {
		Metric    string            `json:"metric"`
		Timestamp int64             `json:"timestamp"`
		Value     string            `json:"value"`
		Tags      map[string]string `json:"tags"`
	}
	type putError struct {
		Datapoint *echo  `json:"datapoint"`
		Error     string `json:"error"`
	}
	text := func(token []byte) string {
		if plain, err := scalarText(token); err == nil {
			return string(plain)
		}
		return string(token)
	}
	fmt.Fprint(out, `,"errors":[`)
	var p jsonPoint
	entry := -1
	separator := ""
	_ = scanPoints(body, &p, func() { // The first scan found no fault.
		entry++
		if len(refused) == 0 || refused[0].Entry != entry {
			return
		}
		item := putError{Error: refused[0].Message}
		if !p.null {
			item.Datapoint = &echo{Metric: text(p.metric), Value: text(p.value), Tags: map[string]string{}}
			item.Datapoint.Timestamp, _ = strconv.ParseInt(string(p.wholeTimestamp()), 10, 64)
			skipObject(p.tags, 0, func(name, value []byte) { item.Datapoint.Tags[text(name)] = text(value) })
		}
		encoded, _ := json.Marshal(item)
		fmt.Fprintf(out, "%s%s", separator, encoded)
		refused = refused[1:]
		separator = ","
	})
	fmt.Fprint(out, "]")
}

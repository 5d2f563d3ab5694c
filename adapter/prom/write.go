package prom

import (
	"errors"
	"mime"
	"net/http"
	"strconv"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
)

const (
	messageV1 = "prometheus.WriteRequest"
	messageV2 = "io.prometheus.write.v2.Request"

	// With ingest.MaxEntries, these stop a body that is made to expand in memory.
	maxSymbols       = 4 << 20
	maxExpandedBytes = 256 << 20

	// maxPooledBytes keeps one huge request from pinning its buffers.
	maxPooledBytes = 4 << 20
)

// writeVersion tells from the content type alone, as the specifications demand,
// whether the request is a 2.0 one.
func writeVersion(contentType string) (v2 bool, err error) {
	if contentType == httpio.ProtobufType || contentType == "" {
		return false, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if err == nil && mediaType == httpio.ProtobufType {
		switch parameters["proto"] {
		case "", messageV1:
			return false, nil
		case messageV2:
			return true, nil
		}
	}
	return false, httpio.Errorf(http.StatusUnsupportedMediaType,
		"unsupported Content-Type %q: use %s, with proto=%s or proto=%s", contentType, httpio.ProtobufType, messageV1, messageV2)
}

func (a *API) serveWrite(w http.ResponseWriter, r *http.Request) {
	var result ingest.Result
	v2, err := writeVersion(r.Header.Get("Content-Type"))
	if err == nil {
		result, err = a.write(w, r, v2)
	} else {
		a.v1.RefuseWhole(httpio.Sender(r), 0, err)
	}
	if v2 {
		w.Header().Set("X-Prometheus-Remote-Write-Samples-Written", strconv.Itoa(result.Samples))
		w.Header().Set("X-Prometheus-Remote-Write-Histograms-Written", strconv.Itoa(result.Histograms))
		w.Header().Set("X-Prometheus-Remote-Write-Exemplars-Written", strconv.Itoa(result.Exemplars))
	}
	if err != nil {
		http.Error(w, err.Error(), httpio.WriteStatus(err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// write stores the valid part of a request. Its error carries the status.
func (a *API) write(w http.ResponseWriter, r *http.Request, v2 bool) (ingest.Result, error) {
	protocol := a.v1
	decode := (*decoder).requestV1
	message := messageV1
	if r.Header.Get(httpio.VerbatimHeader) != "" {
		protocol = a.verbatim
	}
	if v2 {
		protocol = a.v2
		decode = (*decoder).requestV2
		message = messageV2
	}
	body, err := httpio.ReadSnappy(w, r)
	if err != nil {
		protocol.RefuseWhole(httpio.Sender(r), 0, err)
		return ingest.Result{}, err
	}
	d := a.decoders.Get().(*decoder)
	request := protocol.Begin(httpio.Sender(r))
	request.OnRelease(func() {
		body.Release()
		worthPooling := d.reset()
		if worthPooling {
			a.decoders.Put(d)
		}
	})
	request.ChargeTo(r.Context())
	d.sink = request
	d.account = httpio.AccountOf(r.Context())
	if err := decode(d, body.Bytes); err != nil {
		if _, ok := errors.AsType[*httpio.Error](err); !ok {
			err = httpio.BadRequest("the body is not a valid %s: %v", message, err)
		}
		request.Abandon(err)
		return ingest.Result{}, err
	}
	return request.CommitStrictly(r.Context())
}

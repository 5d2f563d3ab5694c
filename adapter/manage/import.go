package manage

import (
	"bytes"
	"net/http"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

// MaxImportLines bounds one request to /api/promtsd/import, and so its reply.
const MaxImportLines = 250_000

// ImportReply is the answer of /api/promtsd/import. The stored points are durable.
type ImportReply struct {
	Stored  int           `json:"stored"`
	Refused []RefusedLine `json:"refused"`
}

// RefusedLine is a bad line of an import. The first line of a request is 1.
type RefusedLine struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

// importLines stores a body of lines in OpenTSDB's text format.
func (a *API) importLines(w http.ResponseWriter, r *http.Request) error {
	body, err := httpio.ReadBody(w, r)
	if err != nil {
		a.importProtocol.RefuseWhole(httpio.Sender(r), 0, err)
		return err
	}
	defer body.Release()
	count := bytes.Count(body.Bytes, []byte{'\n'})
	if count > MaxImportLines {
		const message = "the body has more than %d lines: send smaller batches"
		err = httpio.Errorf(http.StatusRequestEntityTooLarge, message, MaxImportLines)
		a.importProtocol.RefuseWhole(httpio.Sender(r), count, err)
		return err
	}
	request := a.importProtocol.Begin(httpio.Sender(r))
	request.ChargeTo(r.Context())
	lineNumbers := addLines(request, body.Bytes, count+1)
	result, err := a.options.Commit(r.Context(), request)
	if err != nil {
		return err
	}
	reply := ImportReply{Stored: result.Samples, Refused: make([]RefusedLine, len(result.Refused))}
	for i, refused := range result.Refused {
		reply.Refused[i] = RefusedLine{Line: int(lineNumbers[refused.Entry]), Error: refused.Message}
	}
	return tsdhttp.WriteJSON(w, http.StatusOK, reply)
}

// addLines adds an entry for each line that is not blank, and returns each entry's line number.
func addLines(request *ingest.Request, text []byte, maxLines int) []int32 {
	lineNumbers := make([]int32, 0, maxLines)
	var number int32
	for line := range bytes.SplitSeq(text, []byte{'\n'}) {
		number++
		trimmed := tsdtext.TrimBlanks(line)
		switch {
		case len(line) > tsdtext.MaxLineBytes:
			request.Refuse(tsdtext.InvalidSample(nil, tsdtext.ErrLongLine.Error()))
		case len(trimmed) == 0:
			continue
		default:
			entry := tsdtext.ParseLine(withoutPut(trimmed))
			entry.AddTo(request)
		}
		lineNumbers = append(lineNumbers, number)
	}
	return lineNumbers
}

// withoutPut takes a line saved from the telnet protocol. A metric that is
// itself called put is followed by a number.
func withoutPut(line []byte) []byte {
	if !bytes.HasPrefix(line, []byte("put")) {
		return line
	}
	first, rest := tsdtext.CutField(line)
	numberFollows := len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9'
	if string(first) == "put" && !numberFollows {
		return rest
	}
	return line
}

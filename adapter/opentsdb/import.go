package opentsdb

import (
	"bytes"
	"net/http"

	"github.com/promtsd/promtsd/adapter/httpio"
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
		a.importDialect.RefuseWhole(httpio.Sender(r), 0, err)
		return err
	}
	defer body.Release()
	count := bytes.Count(body.Bytes, []byte{'\n'})
	if count > MaxImportLines {
		err = httpio.Errorf(http.StatusRequestEntityTooLarge, "the body has more than %d lines: send smaller batches", MaxImportLines)
		a.importDialect.RefuseWhole(httpio.Sender(r), count, err)
		return err
	}
	request, numbers, number := a.importDialect.Begin(httpio.Sender(r)), make([]int32, 0, count+1), int32(0)
	request.ChargeTo(r.Context())
	for line := range bytes.SplitSeq(body.Bytes, []byte{'\n'}) {
		if number++; len(line) > MaxLineBytes {
			request.Refuse(invalidSample(nil, errLongLine.Error()))
		} else if line = trimBlanks(line); len(line) > 0 {
			entry := parseLine(withoutPut(line))
			entry.addTo(request)
		} else {
			continue
		}
		numbers = append(numbers, number)
	}
	result, err := a.commit(r.Context(), request)
	if err != nil {
		return err
	}
	reply := ImportReply{Stored: result.Samples, Refused: make([]RefusedLine, len(result.Refused))}
	for i, refused := range result.Refused {
		reply.Refused[i] = RefusedLine{Line: int(numbers[refused.Entry]), Error: refused.Message}
	}
	return writeJSON(w, http.StatusOK, reply)
}

// withoutPut takes a line saved from the telnet protocol. A metric that is
// itself called put is followed by a number.
func withoutPut(line []byte) []byte {
	if bytes.HasPrefix(line, []byte("put")) {
		if command, rest := cutField(line); len(command) == len("put") && at(rest, 0)-'0' > 9 {
			return rest
		}
	}
	return line
}

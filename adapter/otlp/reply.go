package otlp

import (
	"encoding/json"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/wire"
)

// partialSuccess is OTLP's ExportMetricsPartialSuccess.
type partialSuccess struct {
	Rejected int64  `json:"rejectedDataPoints,string"`
	Message  string `json:"errorMessage"`
}

// reply is an ExportMetricsServiceResponse or, with a message, a google.rpc.Status.
type reply struct {
	Partial partialSuccess `json:"partialSuccess,omitzero"`
	Message string         `json:"message,omitempty"`
}

func (r reply) encode(mediaType string) []byte {
	r.Message = strings.ToValidUTF8(r.Message, "?")
	r.Partial.Message = strings.ToValidUTF8(r.Partial.Message, "?")
	switch {
	case mediaType == httpio.JSONType:
		text, _ := json.Marshal(r) // Strings and numbers always marshal.
		return text
	case r.Message != "":
		return wire.Append(nil, 2, []byte(r.Message))
	case r.Partial.Message != "":
		partial := protowire.AppendTag(nil, 1, protowire.VarintType)
		partial = protowire.AppendVarint(partial, uint64(r.Partial.Rejected))
		partial = wire.Append(partial, 2, []byte(r.Partial.Message))
		return wire.Append(nil, 1, partial)
	}
	return nil
}

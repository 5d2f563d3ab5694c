package workload

import (
	"math"
	"slices"
	"strconv"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"google.golang.org/protobuf/encoding/protowire"
)

// Format is a write protocol. Its value is its name.
type Format string

// The formats. All carry times in milliseconds.
const (
	RemoteWrite Format = "remote_write"
	Put         Format = "/api/put"
	Telnet      Format = "telnet"
	Import      Format = "import"
	OTLP        Format = "OTLP"
)

// encodeLabels returns what stands before and after each sample of a series.
// No shape has a label that needs escaping.
func (f Format) encodeLabels(ls labels.Labels) (head, tail []byte) {
	ls.Range(func(l labels.Label) {
		switch {
		case f == RemoteWrite:
			head = append(head, 1<<3|byte(protowire.BytesType))
			head = protowire.AppendVarint(head, uint64(2+protowire.SizeBytes(len(l.Name))+protowire.SizeBytes(len(l.Value))))
			head = protowire.AppendString(append(head, 1<<3|byte(protowire.BytesType)), l.Name)
			head = protowire.AppendString(append(head, 2<<3|byte(protowire.BytesType)), l.Value)
		case l.Name == model.MetricNameLabel:
		case f == Put:
			tail = append(tail, `,"`+l.Name+`":"`+l.Value+`"`...)
		default:
			tail = append(tail, " "+l.Name+"="+l.Value...)
		}
	})
	switch metric := ls.Get(model.MetricNameLabel); f {
	case Put:
		return []byte(`,{"metric":"` + metric + `","timestamp":`), slices.Concat([]byte(`,"tags":{`), tail[1:], []byte("}}"))
	case Telnet:
		return []byte("put " + metric + " "), append(tail, '\n')
	case Import:
		return []byte(metric + " "), append(tail, '\n')
	default:
		return head, nil
	}
}

func (f Format) appendSample(body []byte, s *stream, t int64, value float64) []byte {
	if f == RemoteWrite {
		sample := make([]byte, 0, 20)
		if value != 0 { // Protobuf leaves a zero out.
			sample = protowire.AppendFixed64(append(sample, 1<<3|byte(protowire.Fixed64Type)), math.Float64bits(value))
		}
		sample = protowire.AppendVarint(append(sample, 2<<3|byte(protowire.VarintType)), uint64(t))
		body = protowire.AppendVarint(append(body, 1<<3|byte(protowire.BytesType)), uint64(len(s.head)+2+len(sample)))
		return protowire.AppendBytes(append(append(body, s.head...), 2<<3|byte(protowire.BytesType)), sample)
	}
	separator := " "
	if f == Put {
		separator = `,"value":`
	}
	body = append(strconv.AppendInt(append(body, s.head...), t, 10), separator...)
	return append(strconv.AppendFloat(body, value, 'f', -1, 64), s.tail...)
}

// seal turns encoded samples into a request's body, in scratch if it fits.
func (f Format) seal(scratch, samples []byte) []byte {
	switch f {
	case RemoteWrite:
		return snappy.Encode(scratch[:cap(scratch)], samples)
	case Put:
		return append(append(append(scratch, '['), samples[1:]...), ']')
	default:
		return append(scratch, samples...)
	}
}

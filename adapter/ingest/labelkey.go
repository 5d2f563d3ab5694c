package ingest

import (
	"encoding/binary"

	"github.com/prometheus/prometheus/model/labels"
)

// A labels key names a series by its labels spelled out: name, value, name, value and
// so on, each after its length as a varint. It is never stored.

// AppendKeyText appends one name or value to a labels key.
func AppendKeyText(key []byte, text string) []byte {
	key = binary.AppendUvarint(key, uint64(len(text)))
	return append(key, text...)
}

func appendLabelsKey(key []byte, ls labels.Labels) []byte {
	ls.Range(func(l labels.Label) {
		key = AppendKeyText(key, l.Name)
		key = AppendKeyText(key, l.Value)
	})
	return key
}

// ParseLabelsKey is the Parser of labels keys. It checks nothing, since no sender writes one.
func ParseLabelsKey(key []byte, b LabelAdder) error {
	for len(key) > 0 {
		var name, value []byte
		name, key = cutKeyText(key)
		value, key = cutKeyText(key)
		b.Add(Borrow(name), Borrow(value))
	}
	return nil
}

func cutKeyText(key []byte) (text, rest []byte) {
	length, start := binary.Uvarint(key)
	end := start + int(length)
	return key[start:end], key[end:]
}

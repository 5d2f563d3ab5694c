package format

import (
	"encoding/binary"
	"errors"
)

var errDamagedList = errors.New("an index cell is damaged")

// AppendList appends sorted strings, each as the number of bytes that it shares
// with the one before at its start and at its end, and the bytes between.
func AppendList(dst []byte, items []string) []byte {
	previous := ""
	for _, item := range items {
		head, tail, most := 0, 0, min(len(item), len(previous))
		for head+8 <= most && item[head:][:8] == previous[head:][:8] {
			head += 8
		}
		for head < most && item[head] == previous[head] {
			head++
		}
		for head+tail+8 <= most && item[len(item)-tail-8:][:8] == previous[len(previous)-tail-8:][:8] {
			tail += 8
		}
		for head+tail < most && item[len(item)-1-tail] == previous[len(previous)-1-tail] {
			tail++
		}
		middle := item[head : len(item)-tail]
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(head)), uint64(tail))
		dst = append(binary.AppendUvarint(dst, uint64(len(middle))), middle...)
		previous = item
	}
	return dst
}

// ReadList visits the items of a list, each after prefix. An item is valid
// only during its visit.
func ReadList(list, prefix []byte, visit func(item []byte) error) error {
	in := reader{rest: list}
	item := append(make([]byte, 0, 128), prefix...)
	previous := append(make([]byte, 0, 128), prefix...)
	for len(in.rest) > 0 {
		head, tail := in.uvarint(), in.uvarint()
		middle := in.bytes(in.uvarint())
		if size := uint64(len(previous) - len(prefix)); in.failed || head > size || tail > size-head {
			return errDamagedList
		}
		item = append(append(item[:0], previous[:len(prefix)+int(head)]...), middle...)
		item = append(item, previous[len(previous)-int(tail):]...)
		if err := visit(item); err != nil {
			return err
		}
		item, previous = previous, item
	}
	return nil
}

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
		front, back := 0, 0
		maxShared := min(len(item), len(previous))
		for front+8 <= maxShared && item[front:][:8] == previous[front:][:8] {
			front += 8
		}
		for front < maxShared && item[front] == previous[front] {
			front++
		}
		for front+back+8 <= maxShared && item[len(item)-back-8:][:8] == previous[len(previous)-back-8:][:8] {
			back += 8
		}
		for front+back < maxShared && item[len(item)-1-back] == previous[len(previous)-1-back] {
			back++
		}
		middle := item[front : len(item)-back]
		dst = binary.AppendUvarint(dst, uint64(front))
		dst = binary.AppendUvarint(dst, uint64(back))
		dst = binary.AppendUvarint(dst, uint64(len(middle)))
		dst = append(dst, middle...)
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
		front := in.uvarint()
		back := in.uvarint()
		middle := in.bytes(in.uvarint())
		if size := uint64(len(previous) - len(prefix)); in.failed || front > size || back > size-front {
			return errDamagedList
		}
		item = append(item[:0], previous[:len(prefix)+int(front)]...)
		item = append(item, middle...)
		item = append(item, previous[len(previous)-int(back):]...)
		if err := visit(item); err != nil {
			return err
		}
		item, previous = previous, item
	}
	return nil
}

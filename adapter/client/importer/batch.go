package importer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

// lineBatch is whole lines of a file, and the error that ended reading after them.
type lineBatch struct {
	text  []byte
	lines int
	err   error
}

const batchBytes = 2 << 20

// readBatches cuts a source into batches, the last of which holds an error.
func readBatches(ctx context.Context, source io.Reader, batches chan<- lineBatch) {
	text := transform.NewReader(bufio.NewReaderSize(source, 256<<10), unicode.BOMOverride(transform.Nop))
	lines := bufio.NewReaderSize(text, tsdtext.MaxLineBytes+1)
	err := checkIsText(lines)
	for {
		batch := lineBatch{text: make([]byte, 0, batchBytes+4096)}
		for err == nil && !batch.isFull() {
			err = batch.readLine(lines)
		}
		batch.err = err
		select {
		case batches <- batch:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func checkIsText(lines *bufio.Reader) error {
	start, _ := lines.Peek(16) // A shorter file is no fault, and the next read reports any other.
	isGzip := bytes.HasPrefix(start, []byte("\x1f\x8b"))
	if isGzip || bytes.IndexByte(start, 0) >= 0 {
		return errors.New("this is not text: unpack it first, or end a gzip file's name in .gz")
	}
	return nil
}

func (b *lineBatch) isFull() bool {
	return len(b.text) >= batchBytes || b.lines >= manage.MaxImportLines
}

// readLine adds the next line. Of one that is too long it adds enough for the server to refuse it.
func (b *lineBatch) readLine(lines *bufio.Reader) error {
	line, err := lines.ReadSlice('\n')
	isTooLong := errors.Is(err, bufio.ErrBufferFull)
	// A line that a read error cut short could name the wrong series, so it is left out.
	isCutShort := err != nil && !isTooLong && !errors.Is(err, io.EOF)
	if len(line) == 0 || isCutShort {
		return err
	}
	b.text = append(b.text, line...)
	b.lines++
	if isTooLong {
		b.text = append(b.text, '\n')
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = lines.ReadSlice('\n')
	}
	return err
}

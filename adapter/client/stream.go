package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/manage"
)

// Stream hands a long reply to read, and then reports the fault that the server
// may have met after it sent its status.
func (c *Client) Stream(ctx context.Context, method, path string, query url.Values, read func(io.Reader) error) error {
	return c.exchange(ctx, method, path, query, nil, read)
}

func (c *Client) exchange(
	ctx context.Context, method, path string, query url.Values, body []byte, read func(io.Reader) error,
) error {
	request, err := c.NewRequest(ctx, method, path, query, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply := io.Reader(response.Body)
	if response.Header.Get(manage.StreamHeader) != "" {
		reply = &endedStream{body: response.Body}
	}
	err = read(reply)
	if fault, ok := errors.AsType[incompleteError](err); ok {
		return fault
	} else if err != nil {
		return fmt.Errorf("the reply from %s was not read to its end: %w", c.base.Host, err)
	}
	return nil
}

// incompleteError is why the server says that its reply is incomplete.
type incompleteError string

func (f incompleteError) Error() string { return terminal.Printable(string(f)) }

// endedStream reads up to a stream's end mark. Only a mark with no fault gives io.EOF.
type endedStream struct {
	body io.Reader
	end  error
}

func (s *endedStream) Read(p []byte) (int, error) {
	if s.end != nil {
		return 0, s.end
	}
	n, err := s.body.Read(p)
	mark := bytes.IndexByte(p[:n], manage.StreamEnd)
	if mark < 0 {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return n, err
	}
	after := io.MultiReader(bytes.NewReader(p[mark+1:n]), io.LimitReader(s.body, 1<<20))
	switch fault, err := bufio.NewReader(after).ReadString('\n'); {
	case err != nil:
		s.end = io.ErrUnexpectedEOF
	case fault == "\n":
		s.end = io.EOF
	default:
		s.end = incompleteError(strings.TrimSpace(fault))
	}
	return mark, s.end
}

// EachJSON reads a stream of JSON values.
func EachJSON[T any](visit func(T)) func(io.Reader) error {
	return func(body io.Reader) error {
		decoder := json.NewDecoder(body)
		for {
			var value T
			if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			visit(value)
		}
	}
}

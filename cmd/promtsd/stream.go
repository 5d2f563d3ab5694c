package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/promtsd/promtsd/adapter/opentsdb"
)

// stream hands a long reply to read, and then reports the fault that the server
// may have met after it sent its status.
func (c *client) stream(ctx context.Context, method, path string, query url.Values, body []byte, read func(io.Reader) error) error {
	request, err := c.request(ctx, method, path, query, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := read(response.Body); err != nil {
		return fmt.Errorf("the reply from %s was not read to its end: %w", c.base.Host, err)
	}
	if fault := response.Trailer.Get(opentsdb.FaultTrailer); fault != "" {
		return errors.New(printable(fault))
	}
	return nil
}

// eachJSON reads a stream of JSON values.
func eachJSON[T any](visit func(T)) func(io.Reader) error {
	return func(body io.Reader) error {
		for decoder := json.NewDecoder(body); ; {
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

// post sends a body, and decodes the JSON reply.
func post[T any](ctx context.Context, c *client, path string, query url.Values, body []byte, reply *T) error {
	return c.stream(ctx, http.MethodPost, path, query, body, func(text io.Reader) error { return json.NewDecoder(text).Decode(reply) })
}

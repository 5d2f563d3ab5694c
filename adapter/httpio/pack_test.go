package httpio_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
)

const remotePeer = "192.0.2.1:1"

var largeText = strings.Repeat("0123456789", 10_000)

// getPacked asks a server on loopback that believes the request to come from peer.
// With no accept, Go's client asks for gzip and unpacks it.
func getPacked(t *testing.T, peer, accept string, handler http.HandlerFunc) *http.Response {
	packed := httpio.Pack(handler)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = peer
		w.Header().Set("Content-Type", "application/json")
		packed.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	if accept != "" {
		request.Header.Set("Accept-Encoding", accept)
	}
	response, err := (&http.Client{Timeout: 20 * time.Second}).Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func TestWhatIsPacked(t *testing.T) {
	for _, c := range []struct {
		name, peer, accept, header, body string
		packed                           bool
	}{
		{"large", remotePeer, "", "", largeText, true},
		{"of known length", remotePeer, "", "Content-Length: " + strconv.Itoa(len(largeText)), largeText, true},
		{"a script", remotePeer, "", "Content-Type: text/javascript; charset=utf-8", largeText, true},
		{"small", remotePeer, "", "", largeText[:5000], false},
		{"empty", remotePeer, "", "", "", false},
		{"loopback", "127.0.0.1:1", "", "", largeText, false},
		{"IPv6 loopback", "[::1]:1", "", "", largeText, false},
		{"not accepted", remotePeer, "br", "", largeText, false},
		{"declined", remotePeer, "br, gzip;q=0", "", largeText, false},
		{"remote read", remotePeer, "", "Content-Type: application/x-streamed-protobuf; proto=x", largeText, false},
		{"packed already", remotePeer, "", "Content-Encoding: snappy", largeText, false},
	} {
		response := getPacked(t, c.peer, c.accept, func(w http.ResponseWriter, _ *http.Request) {
			name, value, found := strings.Cut(c.header, ": ")
			if found {
				w.Header().Set(name, value)
			}
			w.WriteHeader(http.StatusBadRequest)
			for at := 0; at < len(c.body); at += 1000 {
				_, _ = io.WriteString(w, c.body[at:at+1000])
			}
		})
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err, c.name)
		require.Equal(t, http.StatusBadRequest, response.StatusCode, c.name)
		require.Equal(t, c.body, string(body), c.name)
		require.Equal(t, c.packed, response.Uncompressed, c.name)
	}
}

func TestAFlushArrivesAndAnAbortBreaksTheReply(t *testing.T) {
	for _, text := range []string{"progress\n", largeText} {
		read := make(chan struct{})
		response := getPacked(t, remotePeer, "", func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, text)
			assert.NoError(t, http.NewResponseController(w).Flush())
			select {
			case <-read:
			case <-r.Context().Done():
			}
			panic(http.ErrAbortHandler)
		})
		got := make([]byte, len(text))
		_, err := io.ReadFull(response.Body, got)
		require.NoError(t, err)
		require.Equal(t, text, string(got))
		close(read)
		_, err = io.ReadAll(response.Body)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestADeadlineReachesTheConnectionOfAPackedReply(t *testing.T) {
	failed := make(chan error, 1)
	response := getPacked(t, remotePeer, "br, GZIP; q=0.5", func(w http.ResponseWriter, _ *http.Request) {
		controller := http.NewResponseController(w)
		_, _ = io.WriteString(w, largeText)
		assert.NoError(t, controller.Flush())
		assert.NoError(t, controller.SetWriteDeadline(time.Now().Add(-time.Second)))
		_, _ = io.WriteString(w, largeText)
		failed <- controller.Flush()
	})
	require.Equal(t, "gzip", response.Header.Get("Content-Encoding"))
	require.Equal(t, "Accept-Encoding", response.Header.Get("Vary"))
	require.Error(t, <-failed)
}

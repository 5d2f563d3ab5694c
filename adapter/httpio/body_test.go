package httpio

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/golang/snappy"
	"github.com/stretchr/testify/require"
)

func pack(t testing.TB, encoding string, content []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch encoding {
	case "":
		return content
	case "snappy":
		return snappy.Encode(nil, content)
	case "gzip":
		w, _ = gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	case "deflate":
		w, _ = zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	}
	_, err := w.Write(content)
	require.NoError(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

func request(encoding string, body io.Reader) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", body)
	r.Header.Set("Content-Encoding", encoding)
	return r
}

func readAny(r *http.Request) (*Body, error) {
	if contentEncoding(r) == "snappy" {
		return ReadSnappy(nil, r)
	}
	return ReadBody(nil, r)
}

func TestBodiesComeBackAsSent(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, encoding := range []string{"", "gzip", "deflate", "snappy"} {
		for _, size := range []int{0, 1, unknownSize, unknownSize + 1, 3, trustedSize + 1, 1 << 20, 100} {
			content := make([]byte, size)
			_, _ = random.Read(content[:size/2])
			packed := pack(t, encoding, content)
			for _, source := range []io.Reader{bytes.NewReader(packed), iotest.DataErrReader(bytes.NewReader(packed))} {
				body, err := readAny(request(encoding, source))
				require.NoError(t, err)
				require.True(t, bytes.Equal(content, body.Bytes), "%s, %d bytes", encoding, size)
				body.Release()
			}
		}
	}
}

func TestTheSizeLimitIsExact(t *testing.T) {
	content := make([]byte, MaxBody+1)
	for _, encoding := range []string{"", "gzip", "snappy"} {
		body, err := readAny(request(encoding, io.MultiReader(bytes.NewReader(pack(t, encoding, content[:MaxBody])))))
		require.NoError(t, err)
		require.Len(t, body.Bytes, MaxBody)

		_, err = readAny(request(encoding, io.MultiReader(bytes.NewReader(pack(t, encoding, content)))))
		require.ErrorContains(t, err, "limit of 32 MiB")
		require.Equal(t, http.StatusRequestEntityTooLarge, WriteStatus(err))
	}
}

func TestDeclaredSizesAreCheckedBeforeAllocating(t *testing.T) {
	declared := request("", iotest.ErrReader(errors.New("must not be read")))
	declared.ContentLength = MaxBody + 1
	for r, want := range map[*http.Request]int{
		declared: http.StatusRequestEntityTooLarge,
		request("snappy", bytes.NewReader(binary.AppendUvarint(nil, 1<<30))):   http.StatusRequestEntityTooLarge,
		request("snappy", bytes.NewReader(binary.AppendUvarint(nil, MaxBody))): http.StatusBadRequest,
	} {
		NewMemory(100).Meter(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err := readAny(r)
			require.Equal(t, want, WriteStatus(err), err)
		})).ServeHTTP(nil, r)
	}
}

func TestBadBodies(t *testing.T) {
	for _, encoding := range []string{"gzip", "deflate", "snappy"} {
		packed := pack(t, encoding, bytes.Repeat([]byte("sample "), 1000))
		for _, bad := range [][]byte{nil, []byte("plain text"), packed[:len(packed)-2]} {
			_, err := readAny(request(encoding, bytes.NewReader(bad)))
			require.ErrorContains(t, err, encoding)
			require.Equal(t, http.StatusBadRequest, WriteStatus(err))
		}
	}
	_, err := ReadSnappy(nil, request("zstd", nil))
	require.Equal(t, http.StatusUnsupportedMediaType, WriteStatus(err))
	_, err = ReadBody(nil, request("br", nil))
	require.Equal(t, http.StatusUnsupportedMediaType, WriteStatus(err))
}

func TestMemoryIsSharedByRequestsInFlight(t *testing.T) {
	memory := NewMemory(1 << 20)
	send := func(size int, during func()) (err error) {
		memory.Meter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, err = ReadSnappy(w, r)
			during()
		})).ServeHTTP(nil, request("snappy", bytes.NewReader(pack(t, "snappy", make([]byte, size)))))
		return err
	}
	const large, small = 700 << 10, 10 << 10
	require.NoError(t, send(large, func() {
		require.NoError(t, send(large, func() {
			err := send(large, func() {})
			require.ErrorContains(t, err, "limit of 1 MiB, a share of --memory.limit")
			require.Equal(t, http.StatusServiceUnavailable, WriteStatus(err))
			require.NoError(t, send(small, func() {}))
		}), "one request may lead")
	}))
	require.Zero(t, memory.Used())

	err := send(2<<20, func() {})
	require.ErrorContains(t, err, "--memory.limit")
	require.Equal(t, http.StatusRequestEntityTooLarge, WriteStatus(err), "it could never fit")
	require.Zero(t, memory.Used())
}

func TestConnectionsLeaveHalfToRequests(t *testing.T) {
	memory := NewMemory(1000)
	_, connection := memory.Open(t.Context())
	require.True(t, connection.Borrow(500))
	require.False(t, connection.Borrow(1))
	connection.Release()
	require.Zero(t, memory.Used())
}

func TestChargeCountsAnUndeclaredLengthAsTheLimit(t *testing.T) {
	for length, want := range map[int64]int64{-1: 100, 0: 0, 30: 30, 500: 100} {
		memory, r := NewMemory(1000), request("", nil)
		r.ContentLength = length
		memory.Meter(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			require.NoError(t, Charge(r, 100))
			require.Equal(t, want, memory.Used())
		})).ServeHTTP(nil, r)
	}
}

func BenchmarkReadSnappy(b *testing.B) {
	content := bytes.Repeat([]byte(`node_cpu_seconds_total{cpu="0",mode="idle"}`), 5000)
	packed := pack(b, "snappy", content)
	source := bytes.NewReader(packed)
	r := request("snappy", source)
	b.ReportAllocs()
	b.SetBytes(int64(len(content)))
	for b.Loop() {
		source.Reset(packed)
		body, err := ReadSnappy(nil, r)
		require.NoError(b, err)
		body.Release()
	}
}

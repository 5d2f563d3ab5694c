package hbase

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// scriptedConn returns a connection to a server that gives each call to serve.
func scriptedConn(t *testing.T, serve func(header *pb.RequestHeader, reply func(*pb.ResponseHeader))) *conn {
	t.Helper()
	client, server := net.Pipe()
	reply := func(header *pb.ResponseHeader) {
		frame := protowire.AppendBytes(nil, encode(header))
		_, _ = server.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)) // The client may have left.
	}
	go func() {
		var size uint32
		for binary.Read(server, binary.BigEndian, &size) == nil {
			frame, header := make([]byte, size), new(pb.RequestHeader)
			_, _ = io.ReadFull(server, frame) // The next read reports a fault too.
			encoded, _ := protowire.ConsumeBytes(frame)
			if proto.Unmarshal(encoded, header) == nil {
				go serve(header, reply)
			}
		}
	}()
	c := newConn(endpoint{"server", regionService}, streamOf(client), slog.New(slog.DiscardHandler))
	t.Cleanup(func() { c.close(errClosed) })
	return c
}

func emptyCall(t *testing.T, c *conn) error {
	return c.ask(t.Context(), "Multi", new(pb.MultiRequest), new(pb.MultiResponse))
}

func TestASlowServerIsWaitedForAndAMuteOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := scriptedConn(t, func(header *pb.RequestHeader, reply func(*pb.ResponseHeader)) {
			if header.GetPriority() == 0 {
				time.Sleep(40 * time.Second)
			}
			reply(&pb.ResponseHeader{CallId: header.CallId})
		})
		require.NoError(t, emptyCall(t, slow))

		began := time.Now()
		mute := scriptedConn(t, func(*pb.RequestHeader, func(*pb.ResponseHeader)) {})
		require.ErrorContains(t, emptyCall(t, mute), "mute")
		require.Less(t, time.Since(began), 7*time.Second)
	})
}

func TestAnIdleConnectionDoesNotOutlastAPauseOfItsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pausesAt := time.Now().Add(time.Minute)
		c := scriptedConn(t, func(header *pb.RequestHeader, reply func(*pb.ResponseHeader)) {
			if time.Now().Before(pausesAt) {
				reply(&pb.ResponseHeader{CallId: header.CallId})
			}
		})
		select {
		case <-c.closed:
		case <-time.After(time.Hour):
		}
		require.WithinRange(t, time.Now(), pausesAt, pausesAt.Add(7*time.Second))
	})
}

func TestRoutesAreLookedUpAgainAfterTheirServerWasSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := &connPool{alive: t.Context(), conns: map[endpoint]*conn{}}
		holder := "first"
		load := func(context.Context) ([]*region, error) { return []*region{{addr: holder}}, nil }
		regions := &locator{alive: t.Context(), load: load}
		reach := func(addr string) *conn {
			c := scriptedConn(t, func(header *pb.RequestHeader, reply func(*pb.ResponseHeader)) {
				reply(&pb.ResponseHeader{CallId: header.CallId})
			})
			require.NoError(t, c.ping(t.Context()))
			to := endpoint{addr, regionService}
			c.noteAwake(pool.conns[to])
			pool.conns[to] = c
			return c
		}
		serverAsked := func() (addr string) {
			require.NoError(t, regions.retry(t.Context(), func(routes *routes) error {
				addr = routes.regions[0].addr
				_, err := pool.regionServer(t.Context(), routes, addr)
				return err
			}))
			return addr
		}
		reach("heir")
		first := reach("first")
		require.Equal(t, "first", serverAsked())

		holder = "heir"
		first.close(errClosed)
		time.Sleep(time.Second)
		first = reach("first")
		require.Equal(t, "first", serverAsked(), "after a brief break, the server itself refuses a region that has moved")

		first.close(errClosed)
		time.Sleep(maxSilence)
		reach("first")
		require.Equal(t, "heir", serverAsked())
	})
}

func TestARefusalOfTheConnectionFailsItsCallsWithTheCause(t *testing.T) {
	c := scriptedConn(t, func(_ *pb.RequestHeader, reply func(*pb.ResponseHeader)) {
		refusal := &pb.ExceptionResponse{ExceptionClassName: new("a.AccessDeniedException"), StackTrace: new("not you\n\tat x")}
		reply(&pb.ResponseHeader{CallId: new(^uint32(0)), Exception: refusal})
	})
	require.EqualError(t, emptyCall(t, c), "server: AccessDeniedException: not you")
}

func FuzzParseResponse(f *testing.F) {
	f.Add([]byte("\x06\x08\x01\x1a\x02\x08\x01\x01ab"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if r, err := parseResponse(frame); err == nil {
			require.Less(t, len(r.message)+len(r.cells), len(frame))
		}
	})
}

func TestThePaceHalvesAndRecovers(t *testing.T) {
	var p pace
	p.note(2000, true)
	p.note(2000, true) // Both were in flight.
	require.Equal(t, 1000, p.limit(2000))
	for range 20 {
		p.note(p.limit(5000), false)
	}
	require.Equal(t, 5000, p.limit(5000))
	for text, want := range map[string]time.Duration{
		"wait 1sec, 20ms": 1020 * time.Millisecond,
		"wait 0.50sec":    500 * time.Millisecond,
		"wait 100ms":      100 * time.Millisecond,
	} {
		require.Equal(t, want, askedPause(newException("RpcThrottlingException", "number of requests exceeded - "+text)))
	}
}

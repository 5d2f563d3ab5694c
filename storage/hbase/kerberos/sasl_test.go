package kerberos

import (
	"bufio"
	"bytes"
	"encoding/asn1"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/require"
)

// pipe is a socket with nothing behind it.
type pipe struct {
	net.Conn
	io.Reader
	io.Writer
}

func (p pipe) Read(into []byte) (int, error)  { return p.Reader.Read(into) }
func (p pipe) Write(data []byte) (int, error) { return p.Writer.Write(data) }

func testTicket() *Ticket {
	name := types.NewPrincipalName(1, "hbase/host")
	return &Ticket{server: "hbase/host", clientName: name, realm: "R", key: testKeys[0], ticket: messages.Ticket{SName: name}}
}

// proof is a server's first token, made with the key for a login at that time.
func proof(t testing.TB, key types.EncryptionKey, at time.Time) []byte {
	encode := func(encoded []byte, err error) []byte {
		require.NoError(t, err)
		return encoded
	}
	application := func(tag int, content []byte) []byte {
		return encode(asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, Tag: tag, IsCompound: true, Bytes: content}))
	}
	plain := application(asnAppTag.EncAPRepPart, encode(asn1.Marshal(messages.EncAPRepPart{CTime: at})))
	sealed, err := crypto.GetEncryptedData(plain, key, keyusage.AP_REP_ENCPART, 0)
	require.NoError(t, err)
	reply := encode(asn1.Marshal(messages.APRep{PVNO: 5, MsgType: msgtype.KRB_AP_REP, EncPart: sealed}))
	return application(0, append([]byte(replyPrefix), application(asnAppTag.APREP, reply)...))
}

func TestALoginNeedsTheServersProof(t *testing.T) {
	const accepted = "\x00\x00\x00\x00"
	longAgo := time.Unix(1e9, 0).UTC()
	otherKey := types.EncryptionKey{KeyType: testKeys[0].KeyType, KeyValue: make([]byte, 32)}
	for want, answer := range map[string][]byte{
		"never falls back":      []byte(accepted + "\xff\xff\xff\xa8"),
		"malformed":             []byte(accepted + "\x7f\xff\xff\xff"),
		"altered":               appendSized([]byte(accepted), proof(t, otherKey, longAgo)),
		"is to another login":   appendSized([]byte(accepted), proof(t, testKeys[0], longAgo)),
		`its clock): "refused"`: appendSized(appendSized([]byte{0, 0, 0, statusRefused}, nil), []byte("refused\nstack")),
	} {
		_, err := New(Options{}).Secure(t.Context(), pipe{Reader: bytes.NewReader(answer), Writer: io.Discard}, testTicket())
		require.ErrorContains(t, err, want)
	}
}

func FuzzOpenReply(f *testing.F) {
	at := time.Unix(1e9, 0).UTC()
	f.Add(proof(f, testKeys[0], at))
	f.Fuzz(func(t *testing.T, token []byte) {
		opened, err := testTicket().openReply(token)
		if err == nil {
			require.True(t, opened.CTime.Equal(at))
		}
	})
}

func TestProtectionIsNeverLessThanAskedFor(t *testing.T) {
	const all = Authentication | Integrity | Privacy
	for _, c := range []struct{ asked, offered, want Protection }{
		{0, all, Privacy},
		{0, Authentication, Authentication},
		{Integrity, all, Integrity},
		{Integrity, Authentication | Privacy, Privacy},
		{Integrity, Authentication, 0},
		{Privacy, Authentication | Integrity, 0},
		{0, 0, 0},
	} {
		got, err := c.asked.choose(c.offered)
		require.Equal(t, c.want, got)
		require.Equal(t, c.want == 0, err != nil)
	}
}

// echo returns a sealed connection that reads what it has written.
func echo(t testing.TB) (*Conn, *bytes.Buffer) {
	wire := new(bytes.Buffer)
	in, out := newDirection(t, testKeys[0]), newDirection(t, testKeys[0])
	return &Conn{Conn: pipe{Writer: wire}, from: bufio.NewReader(wire), sealed: true, in: in, out: out}, wire
}

func TestACallIsOneSealedToken(t *testing.T) {
	c, wire := echo(t)
	require.NoError(t, c.WriteParts([]byte("header "), []byte("cells")))
	require.Equal(t, 4+headerSize+blockSize+len("header cells")+headerSize+c.out.macSize, wire.Len())
	require.NotContains(t, wire.String(), "cells")

	wire.Write(appendSized(appendSized([]byte{0, 0, 0, statusRefused}, nil), []byte("a late refusal")))
	got, err := io.ReadAll(c)
	require.Equal(t, "header cells", string(got))
	require.ErrorContains(t, err, "a late refusal")
}

// BenchmarkPrivacy seals each message, and opens it again.
func BenchmarkPrivacy(b *testing.B) {
	for _, size := range []int{200, 64 << 10, 4 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c, _ := echo(b)
			data := make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, c.WriteParts(data))
				_, err := io.ReadFull(c, data)
				require.NoError(b, err)
			}
		})
	}
}

package kerberos

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/require"
)

const usage = keyusage.GSSAPI_ACCEPTOR_SEAL

var testKeys = []types.EncryptionKey{
	{KeyType: etypeID.AES256_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{1}, 32)},
	{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{2}, 16)},
	{KeyType: etypeID.AES128_CTS_HMAC_SHA256_128, KeyValue: bytes.Repeat([]byte{3}, 16)},
	{KeyType: etypeID.AES256_CTS_HMAC_SHA384_192, KeyValue: bytes.Repeat([]byte{4}, 32)},
}

func newDirection(t testing.TB, key types.EncryptionKey) direction {
	derived, err := deriveKeys(key, usage)
	require.NoError(t, err)
	return direction{keys: derived, flags: flagFromServer, sequence: 7}
}

func TestTokensAgreeWithGokrb5(t *testing.T) {
	for _, key := range testKeys {
		kind, err := crypto.GetEtype(key.KeyType)
		require.NoError(t, err)
		out, in := newDirection(t, key), newDirection(t, key)
		for size := range 2*blockSize + 2 {
			data := []byte("The stolen block must fit every length of tail.")[:size]
			token := out.wrap(nil, true, data[:size/2], data[size/2:])
			header := token[:headerSize]
			plain, err := kind.DecryptMessage(key.KeyValue, token[headerSize:], usage)
			require.NoError(t, err)
			require.Equal(t, slices.Concat(data, header), plain)

			_, theirs, err := kind.EncryptMessage(key.KeyValue, plain, usage)
			require.NoError(t, err)
			got, err := in.unwrap(slices.Concat(header, theirs), true)
			require.NoError(t, err)
			require.Equal(t, data, got)
		}
		header := out.header(false)
		want, err := kind.GetChecksumHash(key.KeyValue, append([]byte("data"), header[:]...), usage)
		require.NoError(t, err)
		require.Equal(t, append([]byte("data"), want...), out.wrap(nil, false, []byte("data"))[headerSize:])
	}
}

func TestOnlyTheNextGenuineTokenIsTaken(t *testing.T) {
	for _, key := range testKeys {
		for _, sealed := range []bool{false, true} {
			out, in := newDirection(t, key), newDirection(t, key)
			first := out.wrap(nil, sealed, []byte("first"))
			second := out.wrap(nil, sealed, []byte("second"))
			for i := range first {
				altered := bytes.Clone(first)
				altered[i] ^= 1
				_, err := in.unwrap(altered, sealed)
				require.Error(t, err, "byte %d", i)
			}
			_, err := in.unwrap(bytes.Clone(first), !sealed)
			require.ErrorIs(t, err, errWrongGuard)
			_, err = in.unwrap(second, sealed)
			require.ErrorIs(t, err, errOutOfOrder)

			const by = 5
			cut := len(first) - by
			rotated := slices.Concat(first[:headerSize], first[cut:], first[headerSize:cut])
			binary.BigEndian.PutUint16(rotated[6:], by)
			got, err := in.unwrap(rotated, sealed)
			require.NoError(t, err)
			require.Equal(t, "first", string(got))
			_, err = in.unwrap(first, sealed)
			require.ErrorIs(t, err, errOutOfOrder)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	const genuine = "the only data that was ever wrapped"
	var directions []direction
	for i, key := range testKeys {
		directions = append(directions, newDirection(f, key))
		for _, sealed := range []bool{false, true} {
			out := directions[i]
			f.Add(out.wrap(nil, sealed, []byte(genuine)), uint8(i), sealed)
		}
	}
	f.Fuzz(func(t *testing.T, token []byte, key uint8, sealed bool) {
		in := directions[int(key)%len(directions)]
		data, err := in.unwrap(bytes.Clone(token), sealed)
		if err == nil {
			require.Equal(t, genuine, string(data))
		}
	})
}

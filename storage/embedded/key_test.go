package embedded

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeysKeepTheOrderOfRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	tail := func() []byte {
		b := make([]byte, random.IntN(20))
		for i := range b {
			b[i] = []byte{0, 0, 0, groupSize, moreGroups, 0xff}[random.IntN(6)]
		}
		return b
	}
	for range 20_000 {
		shared := tail()
		a, b := append(bytes.Clone(shared), tail()...), append(bytes.Clone(shared), tail()...)
		keyA, keyB := appendColumn(appendRow(nil, 1, a), "z", tail()), appendColumn(appendRow(nil, 1, b), "a", tail())
		if order := bytes.Compare(a, b); order != 0 {
			require.Equal(t, order, bytes.Compare(keyA, keyB))
		}
		row, size, err := parseRow([]byte{}, keyA)
		require.NoError(t, err)
		require.Equal(t, a, row)
		require.Equal(t, byte('z'), keyA[size])
	}
}

func TestTheDocumentedKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/format.md")
	require.NoError(t, err)
	key := hex.EncodeToString(appendColumn(appendRow(nil, 2, []byte("up")), "id", []byte("metrics")))
	require.Contains(t, strings.ReplaceAll(string(page), " ", ""), "\n"+key+"\n")
}

func FuzzParseKey(f *testing.F) {
	f.Add(appendColumn(appendRow(nil, 1, []byte("row")), "t", nil), []byte{1})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if row, size, err := parseRow(nil, key); err == nil {
			require.Less(t, len(row), size)
			_, _, _ = parseCell(key[size:], value)
		}
	})
}

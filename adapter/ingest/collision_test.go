package ingest

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// collision returns two keys with one hash.
func collision(c *cache) (a, b string) {
	byHash := map[uint32]string{}
	for n := 0; ; n++ {
		key := strconv.Itoa(n)
		if other, collides := byHash[c.hash(key)]; collides {
			return other, key
		}
		byHash[c.hash(key)] = key
	}
}

func TestTheCacheKeepsKeysWithOneHashApart(t *testing.T) {
	c := newCache(1 << 20)
	a, b := collision(c)
	c.remember([]verdict{{key: a, hash: c.hash(a)}}, 0, 0, 0)
	r := &Request{protocol: &Protocol{}}
	r.Add([]byte(a), format.Point{}, nil)
	r.Add([]byte(b), format.Point{}, nil)
	require.Equal(t, []miss{{1, c.hash(b)}}, c.find(r, 0, nil))
}

func TestAnAdmissionKeepsKeysWithOneHashApart(t *testing.T) {
	in := &Ingester{cache: newCache(1 << 20)}
	r := &Request{protocol: &Protocol{ingester: in, parse: func([]byte, LabelAdder) error { return nil }}}
	a, b := collision(in.cache)
	var admission admission
	for i, key := range []string{a, b, a, b} {
		r.Add([]byte(key), format.Point{}, nil)
		admission.add(r, miss{i, in.cache.hash(key)})
	}
	require.Equal(t, []uint32{0, 1, 0, 1}, admission.candidateOf)
}

package index

import (
	"cmp"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// posting is the series that have one tag, as ascending positions in a list of them.
type posting struct {
	key, value uint64
	count      int
	positions  []uint32
}

// postings inverts lists of series. The zero value is ready, and keeps its memory.
type postings struct {
	lists []posting
	known map[string]uint32 // positions in lists, by tag
	// owners has, for each tag of each series in turn, its position in lists.
	owners, positions []uint32
}

// of returns a posting for each tag among the series, which are the tags of
// TSUIDs. They are in the order of their UIDs, and valid until the next call.
func (p *postings) of(layout format.Layout, series []string) []posting {
	p.lists, p.owners = p.lists[:0], p.owners[:0]
	if p.known == nil || len(p.known) > 8*len(series) { // Clearing a far larger one would cost more.
		p.known = map[string]uint32{}
	}
	clear(p.known)
	known := p.known
	width := layout.TagWidth()
	previous := ""
	for _, tags := range series {
		for at := 0; at < len(tags); at += width {
			tag := tags[at : at+width]
			var owner uint32
			if at < len(previous) && tag == previous[at:at+width] { // neighbours share most tags
				owner = p.owners[len(p.owners)-len(previous)/width]
			} else if found, ok := known[tag]; ok {
				owner = found
			} else {
				owner = uint32(len(p.lists))
				known[tag] = owner
				key, value := tag[:layout.TagKeyWidth], tag[layout.TagKeyWidth:]
				p.lists = append(p.lists, posting{key: format.UID(key), value: format.UID(value)})
			}
			p.owners = append(p.owners, owner)
			p.lists[owner].count++
		}
		previous = tags
	}

	// Each posting gets its part of one array, which a second pass fills.
	p.positions = slices.Grow(p.positions[:0], len(p.owners))
	unused := p.positions[:len(p.owners)]
	for i := range p.lists {
		list := &p.lists[i]
		list.positions = unused[:0]
		unused = unused[list.count:]
	}
	owners := p.owners
	for position, tags := range series {
		for _, owner := range owners[:len(tags)/width] {
			p.lists[owner].positions = append(p.lists[owner].positions, uint32(position))
		}
		owners = owners[len(tags)/width:]
	}
	slices.SortFunc(p.lists, func(a, b posting) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value)) })
	return p.lists
}

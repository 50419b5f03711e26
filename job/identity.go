package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
)

// maxDoubts is how many of an item's doubtful values are kept track of.
const maxDoubts = 16

// traits are what the ledger keeps of an item to notice that its credential was replaced.
type traits struct {
	credential uint32 // zero if it is not known
	// doubts is empty, or the digests of Item.Outline and of each of Item.Doubts, 8 bytes each.
	doubts string
}

// replaced is the credential of an entry whose doubtful value turned out to be one. No item's is even.
const replaced = 2

func traitsOf(item *Item) traits {
	tr := traits{credential: crc32.ChecksumIEEE([]byte(item.Credential)) | 1}
	if len(item.Doubts) > 0 {
		sum := sha256.Sum256(item.Outline)
		doubts := binary.LittleEndian.AppendUint64(make([]byte, 0, 32), contentOf(sum))
		for _, value := range item.Doubts[:min(len(item.Doubts), maxDoubts)] {
			doubts = binary.LittleEndian.AppendUint64(doubts, digest64([]byte("\x00doubt:"+value)))
		}
		tr.doubts = string(doubts)
	}
	return tr
}

// outline returns the digest of an item without its doubtful values, given that of its content.
func (tr traits) outline(content uint64) uint64 {
	if len(tr.doubts) < 8 {
		return content
	}
	return binary.LittleEndian.Uint64([]byte(tr.doubts[:8]))
}

func (tr traits) values() (digests []uint64) {
	for i := 8; i+8 <= len(tr.doubts); i += 8 {
		digests = append(digests, binary.LittleEndian.Uint64([]byte(tr.doubts[i:i+8])))
	}
	return digests
}

func contentOf(sum [sha256.Size]byte) uint64 { return binary.LittleEndian.Uint64(sum[16:]) }

// A register is a table, with what it takes to give the next row its key.
type register struct {
	table
	repeats map[uint32]uint64 // for an item without an id, how often it came again
}

// identify works out a row's key and the digest of its content. If an earlier
// row has the same id or, without one, the same content, it returns that too.
func (g *register) identify(id string, content []byte) (r row, first uint32, repeated bool) {
	sum := sha256.Sum256(content)
	r = row{key: key(sum[:]), content: contentOf(sum)}
	if id != "" {
		r.key = keyOf(append(append(make([]byte, 0, 64), "\x00id:"...), id...))
	}
	if first, repeated = g.find(r.key); repeated && id == "" {
		if g.repeats == nil {
			g.repeats = map[uint32]uint64{}
		}
		g.repeats[first]++
		r.key = keyOf(binary.LittleEndian.AppendUint64(sum[:], g.repeats[first]))
	}
	return r, first, repeated
}

// identify works out an item's row, and the digest that chooses its shard.
// That is the digest of format 1, or an upgrade would move items between shards.
func (in *input) identify(item *Item, line int) (_ row, share uint64, _ error) {
	content := item.Content
	if content == nil {
		content = item.Data
	}
	if item.FormerContent != nil && in.former == nil {
		in.former = in.clone()
	}
	r, first, repeated := in.register.identify(item.ID, content)
	if repeated && item.ID != "" {
		return r, 0, in.repeatedID(item.ID, line, first)
	}
	was := r
	if in.former != nil {
		if item.FormerContent != nil {
			content = item.FormerContent
		}
		was, first, repeated = in.former.identify(item.ID, content)
		if repeated && in.at(first).content != r.content {
			was.seq = first + 1
		}
		in.former.add(was)
	}
	if item.Order != "" {
		return r, digest64([]byte(cmp.Or(item.FormerOrder, item.Order))), nil
	}
	return r, binary.LittleEndian.Uint64(was.key[4:]), nil
}

func (g *register) clone() *register {
	c := &register{table{len: g.len, slots: slices.Clone(g.slots)}, maps.Clone(g.repeats)}
	for _, chunk := range g.chunks {
		c.chunks = append(c.chunks, slices.Clone(chunk))
	}
	return c
}

// tableOf returns the rows as files of format 1 know them, or else as they are.
func (in *input) tableOf(former bool) *table {
	if former && in.former != nil {
		return &in.former.table
	}
	return &in.table
}

// locate finds an entry's row. An entry of format 1 is given the key and, if
// the row is unchanged, the content that the row has now.
func (in *input) locate(e *entry) (n uint32, ok bool) {
	t := in.tableOf(e.standing&formatOne != 0)
	if n, ok = t.find(e.key); ok {
		if e.key = in.at(n).key; e.content == t.at(n).content {
			e.content = in.at(n).content
		}
	}
	return n, ok
}

// eachHeading visits every row, those of other shards too, until visit returns false.
func (in *input) eachHeading(visit func(n uint32, h heading) bool) error {
	headingAt := in.spool.headings()
	for n := range in.len {
		h, err := headingAt(in.at(n).offset)
		if err != nil || !visit(n, h) {
			return err
		}
	}
	return nil
}

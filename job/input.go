package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/heed/heed"
)

// Limits on the input, which keep memory bounded.
const (
	maxItems  = 30_000_000 // below 1<<rowBits
	maxScopes = 250_000
	maxRouted = 50_000 // queues; past it, a scope's new routes share one
	maxName   = 16 << 10
)

// An input is a job's items, read and checked.
type input struct {
	register
	// former has the same rows as format 1 knew them, or is nil if that is no different. Where
	// that could not tell a row from an earlier one, its seq is that one's number plus one.
	former *register
	spool  *spool
	shard  Shard
	writes bool // some item of this shard is one
	roster rosterSum

	queues  []*queue
	byRoute map[route]uint32
	scopes  map[string]*scope

	credentials map[uint32]bool
	ordered     []uint64 // see orderMark
}

type route struct{ scope, route string }

func newInput(sp *spool, shard Shard) *input {
	return &input{
		spool: sp, shard: shard,
		byRoute: map[route]uint32{}, scopes: map[string]*scope{}, credentials: map[uint32]bool{},
	}
}

// load reads all the items.
func (in *input) load(ctx context.Context, cfg *Config) error {
	for item, err := range cfg.Items {
		if err != nil {
			return &InputError{Err: err}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-cfg.Stop:
			return heed.ErrStopped
		default:
		}
		if err := in.add(&item); err != nil {
			return err
		}
	}
	if in.repeats = nil; in.former != nil {
		in.former.repeats = nil
	}
	return in.spool.seal(reserveFor(min(cmp.Or(cfg.Workers, MaxWorkers), int(in.len))))
}

func (in *input) add(item *Item) error {
	h := heading{line: cmp.Or(item.Line, int(in.len)+1), label: cmp.Or(item.ID, item.Label), numeric: item.Numeric, source: item.Source, traits: traitsOf(item)}
	switch {
	case in.len >= maxItems:
		return badInput(h.line, "a job holds at most %d items: split the input", maxItems)
	case len(in.scopes) > maxScopes:
		return badInput(h.line, "a job reaches at most %d scopes (hosts and credentials): split the input", maxScopes)
	case len(h.label) > maxName:
		return badInput(h.line, "the id is longer than %d bytes: shorten it", maxName)
	}
	r, share, err := in.identify(item, h.line)
	if err != nil {
		return err
	}
	r.offset = in.spool.size
	if item.Write {
		r.flags = write
	}
	if in.shard.Count > 1 && share%uint64(in.shard.Count) != uint64(in.shard.Index) {
		// It stays in the table, so that every shard finds a repeated id.
		r.flags |= foreign
		in.table.add(r)
		return in.spool.append(h, nil)
	}
	if item.Order != "" {
		in.ordered = append(in.ordered, orderMark(digest64([]byte(item.Order)), in.len))
	}
	in.writes, in.credentials[h.credential] = in.writes || item.Write, true
	if item.Last {
		r.flags |= last
	}
	r.queue = in.queueFor(route{item.Scope, item.Route})
	in.roster.add(&r, h)
	in.table.add(r)
	return in.spool.append(h, item.Data)
}

func (in *input) repeatedID(id string, line int, first uint32) error {
	if err := in.spool.seal(0); err != nil {
		return err
	}
	h, _, err := in.item(first)
	if err != nil {
		return err
	}
	return badInput(line, "the id %q is on line %d too: give each item an id of its own", id, h.line)
}

func (in *input) queueFor(to route) uint32 {
	n, ok := in.byRoute[to]
	if !ok && len(in.queues) >= maxRouted {
		to.route = ""
		n, ok = in.byRoute[to]
	}
	if ok {
		return n
	}
	sc := in.scopes[to.scope]
	if sc == nil {
		sc = &scope{name: to.scope}
		in.scopes[to.scope] = sc
	}
	n = uint32(len(in.queues))
	in.queues = append(in.queues, &queue{scope: sc, route: to.route})
	in.byRoute[to] = n
	return n
}

// item reads a row's heading and data back from the spool.
func (in *input) item(n uint32) (heading, []byte, error) {
	from := in.at(n).offset
	return in.spool.read(from, from+in.size(n))
}

func (in *input) size(n uint32) int64 {
	if n+1 == in.len {
		return in.spool.size - in.at(n).offset
	}
	return in.at(n+1).offset - in.at(n).offset
}

// identity names the job across hosts, where paths say little: it is the work
// itself, in whatever order. Reading the same things into differently named
// results does no harm, so those are different jobs.
func (in *input) identity(resultsName string) string {
	var keys, contents uint64
	for n := range in.all() {
		r := in.tableOf(true).at(n) // which hosts with an earlier version agree on
		keys += binary.LittleEndian.Uint64(r.key[:])
		contents += r.content
	}
	if in.writes {
		resultsName = ""
	}
	return fmt.Sprintf("%x %x %s %s", keys, contents, in.shard, resultsName)
}

func keyOf(data []byte) key {
	sum := sha256.Sum256(data)
	return key(sum[:])
}

func digest64(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(sum[:])
}

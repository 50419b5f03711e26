package job

import (
	"cmp"
	"errors"
	"slices"

	"github.com/heed/heed/internal/sqlitedb"
)

// A value in doubt is part of an item's content, so replacing one that is in
// fact a credential makes every item look new. Only the user can tell that from
// items that are new. This file notices the question, and records the answer.

// A stray is an entry whose item the input no longer has as it was.
type stray struct {
	seq      uint32
	content  uint64
	standing standing
}

// A standing says how an entry is matched to the input.
type standing uint8

const (
	formatOne standing = 1 << iota // by Item.FormerContent
	setAside                       // the user has said that no new row is this one
)

// A relink gives an entry to a row.
type relink struct {
	seq, row uint32
	sum      int32 // the entry's, afterwards
}

func (in *input) relink(e entry, n uint32) relink {
	e.key, e.content = in.at(n).key, in.at(n).content
	return relink{e.seq, n, int32(e.sum())}
}

// isAmong reports whether row n has the content of one of the strays, which are sorted by that.
func (in *input) isAmong(n uint32, strays []stray) bool {
	has := func(former bool) bool {
		i, found := slices.BinarySearchFunc(strays, in.tableOf(former).at(n).content, func(s stray, content uint64) int { return cmp.Compare(s.content, content) })
		return found && (!former || strays[i].standing == formatOne)
	}
	return has(false) || has(true)
}

// refuseReplaced returns an error if a new write differs only in a doubtful
// value from one that is gone and may have been applied.
func (r *run) refuseReplaced(gone []stray) error {
	outlines, unknown := map[uint64]bool{}, false
	for _, s := range gone {
		if s.standing&setAside != 0 {
			continue
		}
		tr, err := r.ledger.traits(s.seq)
		if err != nil {
			return err
		}
		outlines[tr.outline(s.content)] = true
		unknown = unknown || s.standing&formatOne != 0
	}
	if len(outlines) == 0 {
		return nil
	}
	var refusal error
	err := r.in.eachHeading(func(n uint32, h heading) bool {
		row := r.in.at(n)
		switch outline := h.outline(row.content); {
		case row.seq != 0, !row.is(write), r.in.isAmong(n, gone): // the very same write is refuseRenamed's matter
		case outlines[outline] && r.cfg.SameRows:
			refusal = badInput(h.line, "%q may be a write that was sent with another token, and heed cannot tell which one: "+
				"put the old token back, or take the rows that were sent out of the input and add --new-rows", h.name())
		case outlines[outline]:
			refusal = badInput(h.line, "%q differs from a write that was sent, and is no longer in the input, only in a value that may be a credential: "+
				"if you replaced a token, add --same-rows to go on without repeating anything; if the rows are new, add --new-rows to send them", h.name())
		case unknown && h.doubts != "" && r.in.tableOf(true).at(n).content != outline:
			refusal = badInput(h.line, "%q has a value that may be a credential, and writes that an earlier version of heed sent are no longer in the input: "+
				"if you replaced a token, run once with the old one and then with the new one and --same-rows; if the rows are new, add --new-rows", h.name())
		}
		return refusal == nil
	})
	return cmp.Or(err, refusal)
}

// refuseAlike returns an error if a finished job of format 1 has gained a write
// that format 1 could tell from those that were sent only by its position.
func (r *run) refuseAlike(upgraded []relink) error {
	if r.in.former == nil || r.ledger.round.finishedAt.IsZero() || r.cfg.SameRows || r.cfg.NewRows {
		return nil
	}
	sent := map[uint32]bool{}
	for _, u := range upgraded {
		sent[u.row] = true
	}
	for n, row := range r.in.all() {
		if first := r.in.former.at(n).seq; first != 0 && sent[first-1] && row.seq == 0 && row.is(write) {
			h, _, err := r.in.item(n)
			return cmp.Or(err, badInput(h.line, "rows were added that an earlier version of heed could not tell from those it sent: "+
				"run once with the input as it was, or add --new-rows if the new ones all stand below the others"))
		}
	}
	return nil
}

// adopt gives each entry whose item has had a doubtful value replaced to the row that it has become.
func (r *run) adopt() error {
	last, _, err := r.ledger.readRoster()
	if err != nil && !errors.Is(err, sqlitedb.ErrForeign) { // a damaged one lists nothing
		return err
	}
	unstarted := map[key]bool{} // the last input's items that have no entry, once the scan is over
	for _, row := range last.all() {
		unstarted[row.key] = true
	}
	resized := len(unstarted) != int(r.in.len)
	var strays [][]entry // the pages of each item
	byKey, taken := map[key]int{}, make([]bool, r.in.len)
	err = r.ledger.scan(func(e entry) {
		delete(unstarted, e.key)
		n, ok := r.in.locate(&e)
		if ok {
			taken[n] = true
		}
		if ok && e.content == r.in.at(n).content || e.standing != 0 {
			return
		}
		if _, seen := byKey[e.key]; !seen {
			byKey[e.key], strays = len(strays), append(strays, nil)
		}
		strays[byKey[e.key]] = append(strays[byKey[e.key]], e)
	})
	if err != nil || len(strays) == 0 {
		return err
	}
	candidates := newcomers{byContent: map[uint64]*newcomer{}, having: map[[2]uint64][]*newcomer{}, inUse: map[uint64]bool{}}
	outlines := make([]uint64, r.in.len)
	err = r.in.eachHeading(func(n uint32, h heading) bool {
		row := r.in.at(n)
		outlines[n] = h.outline(row.content)
		candidates.add(n, row.content, h.traits, !taken[n] && !unstarted[row.key]) // one that stood beside a stray is not that stray
		return true
	})
	if err != nil {
		return err
	}
	var links []relink
	// The latest first, in case an item has strays under several old tokens.
	for _, pages := range slices.Backward(strays) {
		e := pages[0]
		tr, err := r.ledger.traits(e.seq)
		if err != nil {
			return err
		}
		n, ok := r.in.find(e.key)
		if !ok {
			n, ok = candidates.take(e.content, tr, resized && len(unstarted) > 0)
		}
		if ok && outlines[n] == tr.outline(e.content) && !r.in.at(n).is(foreign) {
			for _, page := range pages {
				links = append(links, r.in.relink(page, n))
			}
		}
	}
	return r.ledger.transact(true, func() error { return r.relink(links, replaced) })
}

// newcomers are the rows that the ledger has no entry for.
type newcomers struct {
	byContent map[uint64]*newcomer
	having    map[[2]uint64][]*newcomer // by outline, and by doubtful value or zero for any
	inUse     map[uint64]bool           // the doubtful values of all rows, new or not
}

// A newcomer is the new rows of one content.
type newcomer struct {
	values []uint64
	rows   []uint32
}

func (c *newcomers) add(n uint32, content uint64, tr traits, isNew bool) {
	values := tr.values()
	for _, value := range values {
		c.inUse[value] = true
	}
	if !isNew {
		return
	}
	if c.byContent[content] == nil {
		c.byContent[content] = &newcomer{values: values}
		for _, value := range slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(values), 0)))) {
			under := [2]uint64{tr.outline(content), value}
			c.having[under] = append(c.having[under], c.byContent[content])
		}
	}
	c.byContent[content].rows = append(c.byContent[content].rows, n)
}

// take returns the row that has a stray's outline and all of its values that
// were not replaced, unless different rows have those.
//
// If the stray may have been removed while others were never started, it may have lost only one value:
// a row with a new token and another value too may be one of those others.
func (c *newcomers) take(content uint64, tr traits, mayBeRemoved bool) (n uint32, ok bool) {
	kept := slices.DeleteFunc(tr.values(), func(value uint64) bool { return !c.inUse[value] })
	if mayBeRemoved && len(tr.values())-len(kept) > 1 {
		return 0, false
	}
	fewest := c.having[[2]uint64{tr.outline(content), 0}]
	for _, value := range kept {
		if some := c.having[[2]uint64{tr.outline(content), value}]; len(some) < len(fewest) {
			fewest = some
		}
	}
	var found *newcomer
	for _, candidate := range fewest {
		if slices.ContainsFunc(kept, func(value uint64) bool { return !slices.Contains(candidate.values, value) }) {
			continue
		}
		if found != nil {
			return 0, false
		}
		found = candidate
	}
	if found == nil || len(found.rows) == 0 {
		return 0, false
	}
	n, found.rows = found.rows[0], found.rows[1:]
	return n, true
}

// relink writes the rows' identities into their entries. It is part of a transaction.
func (r *run) relink(links []relink, credential uint32) error {
	for _, link := range links {
		row := r.in.at(link.row)
		h, _, err := r.in.item(link.row)
		if err == nil {
			err = r.ledger.db.Do(`UPDATE items SET key = ?, content = ?, doubts = ?, standing = 0, sum = ?, credential = coalesce(nullif(?, 0), credential) WHERE seq = ?`,
				row.key[:], row.content, []byte(h.doubts), int64(link.sum), credential, link.seq)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setAside records that no new row is any of these strays. It is part of a transaction.
func (l *ledger) setAside(strays []stray) error {
	for _, e := range strays {
		if err := l.db.Do(`UPDATE items SET standing = ? WHERE seq = ?`, int(e.standing|setAside), e.seq); err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) traits(seq uint32) (traits, error) {
	e := entry{seq: seq}
	err := l.readRest(&e)
	return e.traits, readError(l.path, err)
}

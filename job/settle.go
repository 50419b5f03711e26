package job

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// An UncertainItem is a write whose outcome is unknown.
type UncertainItem struct {
	ID    string    `json:"id"`
	Since time.Time `json:"since"`
}

// ListUncertain returns the uncertain items of the job with the given results file.
func ListUncertain(results string) (items []UncertainItem, err error) {
	err = withUncertain(results, func(_ string, _ *ledger, uncertain []entry) error {
		for _, e := range uncertain {
			items = append(items, UncertainItem{ID: e.name, Since: e.sentAt})
		}
		return nil
	})
	return items, err
}

// Settle records what a person found out about uncertain items: they are Done,
// Failed, or Pending, which lets the next run send them again. It updates the
// results file too. If an id is not that of an uncertain item, nothing changes.
func Settle(results string, state State, ids ...string) error {
	if state != Done && state != Failed && state != Pending {
		return badInput(0, "an uncertain item is settled as done, failed or pending, not as %q", state)
	}
	return withUncertain(results, func(results string, l *ledger, uncertain []entry) error {
		byName := map[string][]entry{}
		for _, e := range uncertain {
			byName[e.name] = append(byName[e.name], e)
		}
		settled := map[string][]byte{}
		err := l.transact(true, func() error {
			for _, id := range ids {
				if len(byName[id]) != 1 {
					return notSettleable(id, len(byName[id]))
				}
				e := byName[id][0]
				e.state, e.sentAt, e.idempotencyKey = state, time.Time{}, ""
				settled[id] = resultFields(Outcome{Attempts: e.attempts, Fields: []byte(`{"settled":"by hand"}`)})
				if err := l.put(&e, settled[id]); err != nil {
					return err
				}
			}
			l.round.pending = l.round.pending || state == Pending
			if !l.round.pending && len(settled) == len(uncertain) && l.round.finishedAt.IsZero() {
				l.round.finishedAt = time.Now()
			}
			return l.putRound()
		})
		if err != nil {
			return err
		}
		return amendResults(results, state, settled)
	})
}

func notSettleable(id string, matches int) error {
	if matches == 0 {
		return badInput(0, "%q is not an uncertain item of this job, so nothing was settled: check the id", id)
	}
	return badInput(0, "%d uncertain items are called %q, so nothing was settled: run the job with all of them in its input, which names them afresh", matches, id)
}

// withUncertain calls use with a job's ledger, under its lock.
func withUncertain(results string, use func(results string, l *ledger, uncertain []entry) error) error {
	path, err := resolve(results)
	if err != nil {
		return err
	}
	if !hasLedger(path) {
		return badInput(0, "%s has no ledger beside it: name the results file of a job that has run", results)
	}
	lock, err := Acquire(lockPath(path), filepath.Base(path))
	if err != nil {
		return err
	}
	defer lock.Release()
	l, err := openLedger(LedgerPath(path))
	if err != nil {
		return err
	}
	defer l.close()
	var uncertain []entry
	err = l.scan(func(e entry) {
		if e.state == Uncertain || e.inDoubt() {
			uncertain = append(uncertain, e)
		}
	})
	if err != nil {
		return err
	}
	return use(path, l, uncertain)
}

// amendResults replaces the lines of settled items. Without the input, the
// results file is the only record of the items' order.
func amendResults(results string, state State, settled map[string][]byte) error {
	if _, err := os.Stat(results); errors.Is(err, fs.ErrNotExist) {
		return nil // the next run writes it
	}
	return replaceFile(results, func(out *bufio.Writer) error {
		file, err := os.Open(results)
		if err != nil {
			return err
		}
		defer file.Close()
		for in := bufio.NewReader(file); ; {
			line, err := in.ReadBytes('\n')
			_, _ = out.Write(amendLine(line, state, settled)) // the writer keeps its first error
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

func amendLine(line []byte, state State, settled map[string][]byte) []byte {
	var result struct {
		ID    json.RawMessage
		State State
	}
	if !bytes.Contains(line, []byte(Uncertain)) || json.Unmarshal(line, &result) != nil || result.State != Uncertain {
		return line
	}
	name := string(result.ID)
	numeric := !strings.HasPrefix(name, `"`)
	if !numeric && json.Unmarshal(result.ID, &name) != nil || settled[name] == nil {
		return line
	}
	if state == Pending {
		return nil
	}
	return append(append(appendLineStart(nil, name, numeric, state), settled[name]...), '\n')
}

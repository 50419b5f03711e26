package anqicms

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/heed/heed/job"
)

const (
	// counterLife is how long the site counts automatic ids on from memory, blind to explicit ones.
	counterLife = 2 * time.Minute
	// counterReach is more documents than editors and the site's collector add in that time.
	counterReach = 100
)

// earlier is what the last run's results say, and the site cannot.
type earlier struct {
	// The documents that a refused write left incomplete. The existence check
	// shows no content, so it takes them for whole.
	incomplete map[int64]int64 // their updated_time, by id
	present    map[string]bool // the titles of the rows that are on the site

	explicitIDs   []int64
	lastAutomatic int64
}

func readEarlier(results string) (earlier, error) {
	e := earlier{incomplete: map[int64]int64{}, present: map[string]bool{}}
	text, err := os.ReadFile(results)
	for line := range bytes.Lines(text) {
		e.add(line)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return e, err
}

func (e *earlier) add(text []byte) {
	var line struct {
		ID    any
		State job.State
		result
	}
	if json.Unmarshal(text, &line) != nil || line.Document == nil {
		return // the results are the user's to edit
	}
	e.present[line.Title] = true
	switch _, explicit := line.ID.(float64); {
	case line.Incomplete != nil:
		e.incomplete[line.Document.ID] = *line.Incomplete
	case line.State != job.Done, line.Note == updatedNote:
	case explicit:
		e.explicitIDs = append(e.explicitIDs, line.Document.ID)
	default:
		e.lastAutomatic = max(e.lastAutomatic, line.Document.ID)
	}
}

// leftIncomplete reports a document that a refused write left, and that nobody has changed since.
func (e *earlier) leftIncomplete(found *stored) bool {
	updated, ok := e.incomplete[found.ID]
	return ok && updated == found.Updated
}

// beforeAutomatic returns the outcome for documents with no id, if importing so many
// now could hand out an id that the last run gave explicitly, and so overwrite that document.
func (e *earlier) beforeAutomatic(ctx context.Context, site *Site, pending int) *job.Outcome {
	i := slices.IndexFunc(e.explicitIDs, func(id int64) bool { return id > e.lastAutomatic && id-e.lastAutomatic <= int64(pending) })
	if i < 0 || e.lastAutomatic == 0 {
		return nil
	}
	last, o := site.check(ctx, url.Values{"id": {strconv.FormatInt(e.lastAutomatic, 10)}})
	if o.State == job.Pending {
		return &o
	} else if last == nil {
		return nil
	}
	until := time.Unix(last.Updated+1, 0).Add(counterLife)
	if !until.After(time.Now()) {
		return nil
	}
	return &job.Outcome{State: job.Pending, Reason: job.Deferred, RetryAt: until, Err: fmt.Errorf(
		"the site has yet to notice that id %d is taken, and would overwrite that document with a new one", e.explicitIDs[i])}
}

// guardIDs holds a new document back while the site's counter could give one id to two documents.
func (im *Importer) guardIDs(ctx context.Context, d *document) job.Outcome {
	id, _ := strconv.ParseInt(d.Form.Get("id"), 10, 64)
	last := im.lastAutomatic
	until := last.Ended.Add(counterLife + time.Second)
	switch {
	case id == 0 && im.putOffAutomatic != nil:
		return *im.putOffAutomatic
	case id <= last.ID || id > last.ID+counterReach || !time.Now().Before(until):
		return job.Outcome{State: job.Done}
	}
	im.tell("waiting up to two minutes to send id %d: until then the site could give it to the next new document, and overwrite this one", id)
	return im.wait(ctx, time.Now(), until, fmt.Errorf("the site could give id %d to its next new document, and overwrite this one", id))
}

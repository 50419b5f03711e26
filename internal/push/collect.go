package push

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/push/source"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// maxNotes bounds the remarks on one run's sources.
const maxNotes = 20

// A collector reads the sources into an intake.
type collector struct {
	*Config
	intake *intake
	// covered is the part of the site that the credential is good for.
	covered site.Site

	ranker  ranker
	pages   int
	foreign *source.Entry // the first URL of another site
	missed  []error
	notes   []error
}

// collect reads all the sources. An error means that none of them is to be queued.
func (c *collector) collect(ctx context.Context) error {
	reader := source.Reader{
		Site: c.Site, Transport: c.Fetch, Stdin: c.Stdin, Encoding: c.Encoding, Sheet: c.Sheet,
		Page:   c.add,
		Missed: func(err error) { c.missed = append(c.missed, err) },
		Note: func(note error) {
			if len(c.notes) < maxNotes {
				c.notes = append(c.notes, note)
			}
		},
	}
	ctx = heed.WithCall(ctx, heed.Call{Job: c.Name(), Batch: "sources", Fresh: true, Patient: true})
	for _, name := range c.Sources {
		err := reader.Read(ctx, name)
		if _, storage := errors.AsType[*job.StorageError](err); storage || ctx.Err() != nil {
			return errors.Join(ctx.Err(), err)
		}
		if err != nil {
			return &job.InputError{Err: err}
		}
	}
	return nil
}

func (c *collector) add(e source.Entry) error {
	switch {
	case e.Err != nil:
		return c.addStray(e, fmt.Errorf("%s: %w", quoteLine(e.Text), e.Err))
	case !c.Site.Has(e.URL):
		if c.foreign == nil {
			c.foreign = &e
		}
		return c.addStray(e, fmt.Errorf("%s: not on %s", e.URL, c.Site.Name()))
	case c.excludes(e.URL):
		c.pages++
		return nil
	case !c.covered.Has(e.URL):
		return c.addStray(e, fmt.Errorf("%s: not under the folder of --key-location", e.URL))
	}
	c.pages++
	return c.intake.add(e.URL, e.LastMod, c.ranker.rank(e, c.Site))
}

func (c *collector) addStray(e source.Entry, why error) error {
	at := input.Error{File: e.File, Line: e.Line, Err: why}
	return c.intake.addStray(e.Text, at.Error())
}

// quoteLine shows the start of a line that is not a usable URL, without any password in it.
func quoteLine(text string) string {
	if strings.Contains(text, "@") {
		text = secret.Text(text[:min(len(text), site.MaxLength)])
	}
	return fmt.Sprintf("%.100q", text)
}

// wrongSite explains sources that list only another site's pages, most often
// for want of a "www", or returns nil.
func (c *collector) wrongSite() error {
	if c.pages > 0 || c.foreign == nil {
		return nil
	}
	return &input.Error{File: c.foreign.File, Line: c.foreign.Line, Err: fmt.Errorf(
		"no URL is on %s, and this one is on %s: correct --site, or the URLs", c.Site.Name(), c.foreign.URL.Host)}
}

// coveredBy returns the pages that an IndexNow key file vouches for: those under its folder.
func coveredBy(keyLocation string, s site.Site) (site.Site, error) {
	if keyLocation == "" {
		return s, nil
	}
	u, err := site.ParseURL(keyLocation)
	if err != nil {
		return site.Site{}, fmt.Errorf("--key-location: %w", err)
	}
	if u.Host != s.Root.Host {
		return site.Site{}, fmt.Errorf("--key-location must be on %s, as the pages are", s.Root.Host)
	}
	file, _, _ := strings.Cut(u.Target, "?")
	return site.Parse(u.Origin() + path.Dir(file))
}

// report tells the user what was wrong with the sources, and counts it in r.
// With a backlog to send, a source that is of no use today does not stop the run.
func (c *collector) report(r *Result) (err error) {
	for _, missed := range c.missed {
		if deferred, ok := errors.AsType[*heed.DeferredError](missed); ok {
			r.Reason, r.Cause, r.ResumeAt = job.Deferred, deferred, deferred.Until
		}
	}
	if wrong := c.wrongSite(); wrong != nil && r.Pending == 0 {
		return &job.InputError{Err: wrong}
	}
	for _, missed := range c.missed {
		c.Warn("not read: " + missed.Error())
	}
	if r.Added > 0 { // said once, and not on every quiet day
		for _, note := range c.notes {
			c.Warn(note.Error())
		}
	}
	r.Missed = len(c.missed)
	r.Strays, err = c.intake.reportStrays(func(message string) { c.Warn("not sent: " + message) })
	if err == nil && r.Missed > 0 && c.pages+r.Pending == 0 && !slices.ContainsFunc(c.missed, source.IsOutage) {
		return &job.InputError{Err: errors.New("no URL could be read and none is queued, so nothing was sent")}
	}
	return err
}

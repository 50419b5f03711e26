package anqicms

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

const (
	// sitemapCalm is how long the site's own updates of the sitemap get to end.
	sitemapCalm = 2 * time.Second
	// lastWords is how long an interrupted run goes on for the sitemap's sake.
	lastWords = 20 * time.Second
)

// An Ending is what there is to say of a run beyond its rows' states.
type Ending struct {
	Notes   []string
	Changed int // rows that say something else than when they were imported
	// Left says that the next run has links or the sitemap to see to, and Failed that it may fare no better.
	Left, Failed bool
}

// Finish follows the job, however that ended. It completes the links between documents, and rebuilds the sitemap.
func (im *Importer) Finish(ctx context.Context, s job.Summary) (e Ending) {
	note := func(format string, args ...any) { e.Notes = append(e.Notes, fmt.Sprintf(format, args...)) }
	if s.Reason == "" || s.Reason == job.LimitReached {
		if o := im.relink(ctx); o.State != job.Done {
			e.Left = true
			note("some links between documents are left for the next run: %v", o.Err)
		}
		e.Failed = im.unlinked > 0
	}
	if im.memory.sitemapOwed {
		if o := im.rebuildSitemap(ctx); o.State != job.Done {
			e.Left, e.Failed = e.Left || o.State == job.Pending, e.Failed || o.State != job.Pending
			note("the sitemap was not rebuilt, and may lack pages: %v. The next run tries again, or update it in the admin panel", o.Err)
		}
	}
	var first *document
	for _, d := range im.docs {
		if im.hasChanged(d) {
			if e.Changed++; first == nil {
				first = d
			}
		}
	}
	if first != nil && !im.Overwrite {
		note("changed since they were imported: %d, such as %s. Add --overwrite to update the site", e.Changed, first.Where())
	}
	if im.found > 0 {
		note("on the site already, and not compared with the source: %d. Add --overwrite to update them", im.found)
	}
	return e
}

func (im *Importer) hasChanged(d *document) bool {
	r := im.memory.records[d.key]
	return r != nil && !r.Unfinished && r.Digest != d.digest && !d.repeat && d.Fault == ""
}

// rebuildSitemap mends what an import does to it: the site adds each new page in the
// background with no lock, and of two such updates at once one reads an empty file.
func (im *Importer) rebuildSitemap(run context.Context) job.Outcome {
	call := heed.CallFrom(run)
	stop := call.Stop
	call.Stop, call.Deadline = nil, time.Time{}
	ctx, cancel := context.WithCancel(heed.WithCall(context.WithoutCancel(run), call))
	defer cancel()
	go func() {
		select {
		case <-stop:
		case <-run.Done():
		case <-ctx.Done():
		}
		select {
		case <-time.After(lastWords):
			cancel()
		case <-ctx.Done():
		}
	}()

	for again := false; ; again = true {
		r, o := im.Site.call(ctx, request{route: sitemapRoute, form: url.Values{}, repeatable: true})
		switch {
		case o.Status == http.StatusNotFound:
			im.tell("this release of AnQiCMS cannot be asked to rebuild its sitemap: update it in the admin panel")
			return stores(job.Outcome{State: job.Done}, im.memory.oweSitemap(false))
		case o.State != job.Done:
			return o
		case *r.Code != 0:
			return job.Outcome{State: job.Failed, Err: r.refusal()}
		case again || gjson.GetBytes(r.Data, "auto_build").Raw == "0":
			// A write that is still in doubt may yet land, and spoil it again.
			return stores(o, im.memory.oweSitemap(im.turn != nil && len(im.looks) > 0 && len(im.turn.doubts) > 0))
		}
		select { // one of the site's own updates may have been under way
		case <-time.After(sitemapCalm):
		case <-ctx.Done():
		}
	}
}

// Package push submits a site's new and changed URLs to a search engine.
//
// A run reads its sources into a queue on disk, then sends the queue, newest
// articles first, in batches that fit the engine's quota. It never waits or retries by
// itself: an engine's codes become verdicts, and the transport does the rest.
//
// After a lost reply Bing is asked for its quota, and a fall by just the batch's size
// counts as its answer. Otherwise a run repeats one batch to Baidu or Bing, and is
// deferred at a second loss. In the order, a date within the last day counts as now.
package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

// MaxWait suits a push's transport. It covers heed's own pacing and the backoff
// after an error, which should not defer a run; a limit defers it however short.
const MaxWait = 15 * time.Second

// A Transport is the part of a [heed.Transport] that sends to the engine. It
// should give up at the first refusal, which defers the whole run.
type Transport interface {
	http.RoundTripper
	Peek(*http.Request) (heed.Opening, error)
	Wait(*http.Request) error
}

// A Config describes one run.
type Config struct {
	Engine Engine
	Site   site.Site
	Dir    string // the folder for queues

	Sources         []string // files, URLs, or "-" for Stdin
	Stdin           io.Reader
	Encoding, Sheet string
	Fetch           http.RoundTripper // for the sources that are URLs
	// Resubmit queues all that the sources list, whatever became of it before.
	Resubmit bool
	// Exclude leaves URLs out of this run, whether the sources or the queue have them.
	Exclude []Pattern

	// Warn is told of each URL that is rejected and each source that is missed.
	Warn func(string)

	// The rest is for [Run] alone.
	Token       string
	KeyLocation string // of IndexNow's key file, unless that is at the site's root
	Transport   Transport
	Store       store.Store // unless nil, where progress is published
	Fleet       bool        // other hosts share Store, so the run lock is taken there too
	// OnSend, unless nil, is called before the first request. Closing the channel
	// that it returns ends the run after the batch in flight.
	OnSend func() (stop <-chan struct{})
	// OnProgress, unless nil, is called before each batch and after each event.
	OnProgress func(job.Progress)
}

// A Result says how a run ended. Its counts are of URLs.
type Result struct {
	job.Summary
	Added  int // queued by this run, as new or changed
	Missed int // sources that were not read in full
	Strays int // of the failed, the entries that were not URLs of the site
}

// Name is the job's, in the status and the log.
func (c *Config) Name() string {
	name := "push " + c.Engine.Name + " " + c.Site.Name()
	if c.Engine.moved {
		name += " at " + c.Engine.Endpoint
	}
	return name
}

// scope is what the quota belongs to: the site, whichever credential is used.
func (c *Config) scope() string {
	return fmt.Sprintf("%s:%s@%s", c.Engine.Name, c.Site.Root.Host, c.Engine.Endpoint)
}

// keyMark tells one key from another, and is too short to give either away.
func (c *Config) keyMark() []byte {
	digest := sha256.Sum256([]byte(c.Token + " " + c.KeyLocation))
	return digest[:2]
}

// Run queues what is new or changed in the sources, and submits as much of the
// queue as the engine will take. An error is one of package job's, and means
// that nothing was submitted. Whatever stops the run later is in the result.
func Run(ctx context.Context, cfg Config) (result Result, err error) {
	if cfg.Engine.Name == IndexNow.Name && !indexNowKey.MatchString(cfg.Token) {
		return Result{}, &job.InputError{Err: errors.New("an IndexNow key is 8 to 128 letters, digits and hyphens: check HEED_INDEXNOW_KEY or the key's file")}
	}
	err = cfg.withQueue(func(q *queue, lock *job.Lock) error {
		if cfg.Fleet {
			if err := lock.Extend(ctx, cfg.Store, cfg.scope()); err != nil {
				return err
			}
		}
		// Whether an earlier key passed its check can no longer be learned.
		if _, err := q.requeueUnchecked(cfg.keyMark()); err != nil {
			return err
		}
		if result, err = cfg.takeIn(ctx, q, (*intake).commit); err != nil || result.Pending == 0 {
			return err
		}
		s := &sender{Config: &cfg, queue: q, lock: lock, meter: job.NewMeter(result.Counts)}
		result.Summary = s.run(ctx, result.Summary)
		return nil
	})
	return result, err
}

// MarkSubmitted records what the sources list as submitted, and sends nothing.
// Without sources, it does so for the whole queue. The result's Done counts the URLs.
func MarkSubmitted(ctx context.Context, cfg Config) (result Result, err error) {
	err = cfg.withQueue(func(q *queue, _ *job.Lock) error {
		var marked int
		result, err = cfg.takeIn(ctx, q, func(in *intake) (err error) {
			if marked, err = in.markSubmitted(len(cfg.Sources) == 0); err != nil {
				return err
			}
			return in.commit()
		})
		result.Done, result.Pending = marked, result.Pending-marked
		return err
	})
	return result, err
}

// Preview visits the URLs that [Run] would have waiting, in their turn. It records nothing.
func Preview(ctx context.Context, cfg Config, visit func(url string)) (result Result, err error) {
	err = cfg.withQueue(func(q *queue, _ *job.Lock) error {
		result, err = cfg.takeIn(ctx, q, func(in *intake) error { return in.walk(-1, func(p page) { visit(p.url) }) })
		return err
	})
	return result, err
}

// Rejected visits the URLs that the engine has rejected.
func Rejected(cfg Config, visit func(url, reason string)) error {
	return cfg.withQueue(func(q *queue, _ *job.Lock) error { return q.walkRejected(visit) })
}

// withQueue calls use with the run lock held and the queue open.
func (c *Config) withQueue(use func(*queue, *job.Lock) error) error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return &job.StorageError{Path: c.Dir, Err: err}
	}
	lock, err := job.Acquire(c.queuePath()+".lock", c.Name())
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := c.inherit(); err != nil {
		return err
	}
	q, err := openQueue(c.queuePath())
	if err != nil {
		return err
	}
	return cmp.Or(use(q, lock), q.close())
}

// takeIn merges the sources into the queue, and leaves it to finish whether that is kept.
func (c *Config) takeIn(ctx context.Context, q *queue, finish func(*intake) error) (r Result, err error) {
	covered, err := coveredBy(c.KeyLocation, c.Site)
	if err != nil {
		return r, &job.InputError{Err: err}
	}
	r.StartedAt = time.Now()
	in, err := q.beginIntake(r.StartedAt)
	if err != nil {
		return r, err
	}
	sources := collector{Config: c, intake: in, covered: covered}
	if err := sources.collect(ctx); err != nil {
		return r, err
	}
	if r.Added, err = in.merge(c.Resubmit); err != nil {
		return r, err
	}
	if len(c.Exclude) > 0 {
		if err := q.exclude(func(url string) bool { u, err := site.ParseURL(url); return err == nil && c.excludes(u) }); err != nil {
			return r, err
		}
	}
	if r.Pending, err = q.length(); err != nil {
		return r, err
	}
	if err := sources.report(&r); err != nil {
		return r, err
	}
	r.Total, r.Failed, r.EndedAt = r.Pending+r.Strays, r.Strays, time.Now()
	return r, finish(in)
}

package anqicms

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/job"
)

func TestTheSitemapIsWholeAfterARunThatWrote(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.AutoSitemap, r.stop = true, make(chan struct{})
		r.site.BeforeWrite = func(form url.Values) {
			if form.Get("title") == "Document 9" {
				close(r.stop)
				time.Sleep(50 * time.Millisecond)
			}
		}
		if s, err := r.try(numbered(30)...); err != nil || s.Reason != job.Stopped {
			r.Fatalf("%+v, %v", s, err)
		}
		r.equal(len(r.site.Sitemap()), 10)

		r.stop = nil
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if req.URL.Path == sitemapRoute {
				return answerWith(200, `{"code":-1,"msg":"disk full"}`)(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		r.run(repeat("done", 30), 30, numbered(30)...)
		r.equal(fmt.Sprint(len(r.site.Sitemap()), r.ending.Failed), "1 true")
		r.front = nil
		r.run(repeat("done", 30), 30, numbered(30)...) // which has no row left to do
		r.equal(fmt.Sprint(len(r.site.Sitemap()), r.ending.Failed), "30 false")
	})
}

// crashOnce restarts the site in the first write.
func (r *rig) crashOnce(stage anqitest.Stage) {
	r.site.Crash = func(url.Values) anqitest.Stage {
		r.site.Crash = nil
		return stage
	}
	r.onWrites(1, r.loseReply)
}

func TestAHalfWrittenDocumentIsCompleted(t *testing.T) {
	for _, stage := range []anqitest.Stage{anqitest.AmongDrafts, anqitest.BeforeContent, anqitest.BeforeTags} {
		withRig(t, func(r *rig) {
			r.crashOnce(stage)
			r.run("done", 1, row{"title": "A", "tag": "x", "date": "1999-01-01"})
			d := r.site.Documents()[0]
			r.equal([]any{d.Status, d.Content, d.Tags, d.Slug}, "[1 <p>Body.</p> [x] a]")
		})
	}
}

func TestAHitThatHasBeenEditedStaysUncertain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stop = make(chan struct{})
		r.onWrites(1, func(w http.ResponseWriter, req *http.Request) bool {
			close(r.stop)
			return r.loseReply(w, req)
		})
		r.run("uncertain", 1, row{"title": "A"})
		r.stop = nil
		r.edit(func(d *anqitest.Document) { d.Content = "By hand." })
		r.contains(r.run("uncertain", 1, row{"title": "A"})[0].Error, "has been saved since")
		r.equal(r.site.Documents()[0].Content, "By hand.")
	})
}

// lockDatabase holds writes up for so long, behind a gateway that gives up after five seconds.
func (r *rig) lockDatabase(length time.Duration) (ended func()) {
	until := time.Now().Add(length)
	r.site.BeforeWrite = func(url.Values) { time.Sleep(time.Until(until)) }
	var writes sync.WaitGroup
	r.front = func(w http.ResponseWriter, req *http.Request) bool {
		if !isWrite(req) || time.Now().After(until) {
			r.site.ServeHTTP(w, req)
			return true
		}
		writes.Go(func() { r.site.ServeHTTP(httptest.NewRecorder(), req) })
		time.Sleep(5 * time.Second)
		return answerWith(504, "<html>Gateway Timeout</html>")(w, req)
	}
	return writes.Wait
}

func TestAMissProvesNothingWhileTheDatabaseIsLocked(t *testing.T) {
	for _, length := range []time.Duration{42 * time.Second, 10 * time.Minute} {
		for _, n := range []int{1, 20} {
			withRig(t, func(r *rig) {
				ended, rows := r.lockDatabase(length), numbered(n)
				for _, fields := range rows {
					fields["tag"] = "go"
				}
				if _, err := r.try(rows...); err != nil {
					r.Fatal(err)
				}
				ended()
				time.Sleep(time.Hour)
				r.run(repeat("done", n), n, rows...)
				r.equal(r.site.Tags(), "[go]")
				for _, d := range r.site.Documents() {
					r.equal(d.Tags, "[go]")
				}
			})
		}
	}
}

func TestALoneLostWriteIsSentAgainOnceALaterOneIsStored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(1, answerWith(502, ""))
		r.contains(r.run("uncertain", 0, numbered(1)...)[0].Error, "has stored nothing since")
		r.run("done done", 2, numbered(2)...)
	})
}

func TestALimiterThatClosesTheConnection(t *testing.T) {
	withRig(t, func(r *rig) {
		var last time.Time
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if time.Since(last) < time.Second {
				return false
			}
			last = time.Now()
			r.site.ServeHTTP(w, req)
			return true
		}
		r.run(repeat("done", 30), 30, numbered(30)...)
	})
}

func TestADoubtOutlivesItsRow(t *testing.T) {
	for name, next := range map[string]func(*rig) row{
		"an edit":        func(*rig) row { return row{"title": "A", "content": "Edited."} },
		"another import": func(r *rig) row { r.loseLedger(); return row{"title": "A"} },
	} {
		withRig(t, func(r *rig) {
			ended := r.lockDatabase(10 * time.Minute)
			r.run("uncertain", 0, row{"title": "A"})
			again := next(r)
			r.run("uncertain", 0, again)
			ended()
			if s, err := r.try(again); err != nil || s.Done+s.Exists != 1 || len(r.site.Documents()) != 1 {
				r.Errorf("%s: %+v, %v", name, s, err)
			}
		})
	}
}

func TestTwoImportsTakeTurns(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(url.Values) { time.Sleep(time.Second) }
		var both sync.WaitGroup
		for range 2 {
			results := filepath.Join(r.TempDir(), "results.jsonl")
			both.Go(func() {
				if s, err := r.tryAs(results, numbered(5)...); err != nil || s.Done+s.Exists != 5 {
					r.Errorf("%+v, %v", s, err)
				}
			})
		}
		both.Wait()
		r.equal(len(r.site.Documents()), 5)
		r.contains(r.told, "waiting for another import")
	})
}

func TestARenamedAndUnpublishedDocumentIsNotImportedAgain(t *testing.T) {
	for _, status := range []int{anqitest.Draft, anqitest.Binned} {
		withRig(t, func(r *rig) {
			r.run("done", 1, row{"title": "A"})
			r.edit(func(d *anqitest.Document) { d.SetTitle("B"); d.Status = status })
			r.loseLedger()
			r.run("exists", 1, row{"title": "A"})
		})
	}
}

func TestAFailingDatabaseDoesNotLetALongTitleThrough(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("done", 1, row{"title": long, "draft": true})
		r.loseLedger()
		r.site.Blind = func(url.Values) bool { return r.posts == 1 }
		r.run("exists", 1, row{"title": long, "draft": true})
	})
}

func TestDocumentsArriveInOrderAndShareTheirTags(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(form url.Values) { time.Sleep(time.Duration(form.Get("title")[9]%3) * time.Second) }
		rows := numbered(20)
		for _, fields := range rows {
			fields["tag"] = "go"
		}
		for i, l := range r.run(repeat("done", 20), 20, rows...) {
			r.equal(l.Document.ID, i+1)
		}
		r.equal(r.site.Tags(), "[go]")
	})
}

func TestTitlesThatSoundAlikeGetTheirOwnAddresses(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.NamedPages = true
		var names []string
		for _, l := range r.run(repeat("done", 4), 4, row{"title": "项目公示"}, row{"title": "项目公式"}, row{"title": "C++入门"}, row{"title": "C#入门"}) {
			names = append(names, filepath.Base(l.Document.URL))
		}
		r.equal(names, "[xiang-mu-gong-shi.html xiang-mu-gong-shi-1.html c-ru-men.html c-ru-men-1.html]")
	})
}

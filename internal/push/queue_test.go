package push

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/sqlitedb"
	"github.com/heed/heed/job"
)

func TestOnlyWhatIsNewOrChangedIsSubmitted(t *testing.T) {
	forEngines(t, Engines, 100, func(r *rig) {
		r.push("", 0, pushtest.Sitemap(5))
		r.accepted(pushtest.Pages(5, 1)...)

		requests := r.State().Requests
		if r.push("", 0, pushtest.Sitemap(5)); r.State().Requests != requests {
			r.Error("a run with nothing to do made a request")
		}
		r.push("", 0, strings.Replace(pushtest.Sitemap(6), "1990-01-01T01", "1991-01-01T01", 1))
		r.accepted(pushtest.Pages(2, 2)[0], pushtest.Pages(6, 6)[0])
	})
}

func TestWhatCountsAsAChange(t *testing.T) {
	for _, c := range []struct {
		before, after string
		changed       bool
	}{
		{"1999-05-01", "1999-05-02", true},
		{"1999-05-01", "1999-05-01T10:00Z", true},
		{"1999-05-01T10:00:00Z", "1999-05-01T18:00+08:00", false},
		{"1999-05-01T10:00:00Z", "1999-05-01", false},
		{"1999-05-01", "", false},
		{"", "1999-05-01", false}, // it was submitted after that
		{"", "2000-01-02", true},
		{"2099-05-01", "1999-05-01", true},
		{"2099-05-01", "2099-05-01", false},
	} {
		t.Run(c.before+" to "+c.after, func(t *testing.T) {
			withRig(t, IndexNow, 0, func(r *rig) {
				r.push("", 0, pageA+" "+c.before)
				r.nextDay(0)
				if got := r.push("", 0, pageA+" "+c.after); (got.Done == 1) != c.changed {
					r.Errorf("submitted %d", got.Done)
				}
				if got := r.push("", 0, pageA+" "+c.after); got.Done != 0 {
					r.Error("submitted once more")
				}
			})
		})
	}
}

func TestOneURLInSeveralSpellingsIsSentOnce(t *testing.T) {
	withRig(t, Baidu, 10, func(r *rig) {
		r.push("", 0, pushtest.Site+"/新闻/Я", pushtest.Site+"/%e6%96%b0%e9%97%bb/%D0%AF#top", "HTTPS://WWW.example.test:443/新闻/Я")
		r.push("", 0, pushtest.Site+"/%E6%96%B0闻/%d0%af")
		r.accepted(pushtest.Site + "/%E6%96%B0%E9%97%BB/%D0%AF")
	})
}

func TestTodaysArticleNeverWaitsBehindABacklog(t *testing.T) {
	withRig(t, Baidu, 0, func(r *rig) {
		time.Sleep(9 * time.Hour)
		r.push(job.Deferred, 50, pushtest.Pages(1, 50)...)
		time.Sleep(time.Hour)
		r.push(job.Deferred, 52, pageA+" 2000-01-01", pageB+" 1999-01-01")
		time.Sleep(time.Hour)
		r.push(job.Deferred, 53, pageC)
		r.nextDay(4)
		r.push(job.Deferred, 49) // and no source lists any of them now
		r.accepted(append([]string{pageC, pageA}, pushtest.Pages(1, 2)...)...)
	})
}

func TestASiteThatRestampsEveryPageStillGetsThrough(t *testing.T) {
	withRig(t, Baidu, 1, func(r *rig) {
		for _, day := range []string{" 2000-01-01", " 2000-01-02", " 2000-01-03"} {
			r.push(job.Deferred, 2, pageA+day, pageB+day, pageC+day)
			r.nextDay(1)
		}
		r.accepted(pageA, pageB, pageC)
	})
}

func TestStraysAreReportedOnceAndNeverSent(t *testing.T) {
	withRig(t, IndexNow, 0, func(r *rig) {
		lines := []string{pageA, "https://example.test/b", "https://me:hush@www.example.test/c", "/d"}
		if got := r.push("", 0, lines...); got.Failed != 3 {
			r.Errorf("%d failed", got.Failed)
		}
		r.warnedOf("line 2: https://example.test/b: not on www.example.test", "line 3", "line 4")
		if file, _ := os.ReadFile(r.cfg.queuePath()); strings.Contains(string(file)+r.warned[1], "hush") {
			r.Error("a password was shown or stored")
		}
		r.push("", 0, lines...)
		r.warnedOf()
		r.accepted(pageA)
	})
}

func TestBadInputQueuesAndSendsNothing(t *testing.T) {
	for want, text := range map[string]string{
		"this one is on example.test": "https://example.test/a",
		"cut short":                   strings.TrimSuffix(pushtest.Sitemap(3), "</urlset>\n"),
	} {
		withRig(t, IndexNow, 0, func(r *rig) {
			_, err := Run(r.Context(), r.config(text))
			if _, ok := errors.AsType[*job.InputError](err); !ok || !strings.Contains(err.Error(), want) {
				r.Errorf("got %v, want %q", err, want)
			}
			r.push("", 0)
			r.accepted()
		})
	}
}

func TestTheBacklogGoesOnWhileASourceIsDown(t *testing.T) {
	withRig(t, Baidu, 1, func(r *rig) {
		r.push(job.Deferred, 1, pageA, pageB)
		r.nextDay(5)
		r.cfg.Sources = []string{r.URL + "/sitemap.xml"}
		if got := r.push("", 0); got.Missed != 1 {
			r.Errorf("%d missed", got.Missed)
		}
		r.warnedOf("sitemap.xml: the server answered 404")
		r.accepted(pageA, pageB)
	})
}

func TestMarkSubmittedAndResubmit(t *testing.T) {
	withRig(t, Baidu, 0, func(r *rig) {
		r.push(job.Deferred, 1, pageC)
		if got, err := MarkSubmitted(r.Context(), r.config(pageA, pageB)); err != nil || got.Done != 2 || got.Pending != 1 {
			r.Fatalf("got %+v, %v", got.Counts, err)
		}
		r.nextDay(10)
		r.push("", 0, pageA, pageB)
		r.accepted(pageC)
		r.cfg.Resubmit = true
		r.push("", 0, pageB)
		r.accepted(pageB)
	})
}

func TestPreviewRecordsNothing(t *testing.T) {
	withRig(t, Bing, 10, func(r *rig) {
		var urls []string
		_, err := Preview(r.Context(), r.config(pushtest.Sitemap(3)), func(url string) { urls = append(urls, url) })
		if err != nil || !slices.Equal(urls, pushtest.Pages(3, 1)) {
			r.Errorf("got %q, %v", urls, err)
		}
		if r.push("", 0); r.State().Requests != 0 {
			r.Error("something was sent")
		}
	})
}

func TestEachEngineAndSiteHasItsOwnRecordAndWait(t *testing.T) {
	withRig(t, Baidu, 1, func(r *rig) {
		r.push(job.Deferred, 1, pageA, pageB)
		baidu := r.cfg

		r.cfg.Engine = IndexNow
		r.cfg.Engine.Endpoint = r.URL
		r.push("", 0, pageA)
		r.accepted(pageA, pageA)

		r.cfg = baidu
		r.cfg.Token = "the quota is the site's, whatever the token"
		r.push(job.Deferred, 1)

		r.cfg = baidu
		r.cfg.Site, _ = site.Parse("other.test")
		r.push(job.BadCredential, 1, "https://other.test/a") // not held: the engine was asked
	})
}

func TestANewerQueueIsLeftAlone(t *testing.T) {
	withRig(t, Baidu, 1, func(r *rig) {
		newer := queueFormat
		newer.Version++
		conn, err := sqlitedb.Open(r.cfg.queuePath(), newer)
		if err != nil || conn.Close() != nil {
			r.Fatal(err)
		}
		if _, err := Run(r.Context(), r.config(pageA)); !errors.Is(err, sqlitedb.ErrNewer) {
			r.Errorf("got %v", err)
		}
	})
}

package push

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
)

func onSite(paths string) (urls []string) {
	for path := range strings.FieldsSeq(paths) {
		urls = append(urls, pushtest.Site+path)
	}
	return urls
}

func TestWhichPagesAreListings(t *testing.T) {
	s, _ := site.Parse(pushtest.Site)
	for want, paths := range map[bool]string{
		true: `/ /index.html /tag/go /tags/ /tags.html /en/tags/go/page/2/ /标签/茶 /category/news/ /categories/a/b/ /category/news.html
			/author/ada /page/2/ /archives/ /archives/2020/ /2020/05/ /?cat=3 /index.php?tag=go`,
		false: `/a /?p=7 /news/1.html /archives/2020.html /archives/2020 /2020/05/17/peas/ /category/news/7.html /tagging-photos /price-tag /page/about`,
	} {
		for _, text := range onSite(paths) {
			if u, _ := site.ParseURL(text); isListing(u, s) != want {
				t.Errorf("%s: want %v", text, want)
			}
		}
	}
}

func TestArticlesGoBeforeNewerListings(t *testing.T) {
	withRig(t, Baidu, 3, func(r *rig) {
		lines := onSite("/ /news /tag/a /news/1.html /news/2.html /about")
		for i, date := range []string{"1999-09-09", "1999-09-08", "1999-09-07", "1999-01-01", "1999-01-02", "1998-01-01"} {
			lines[i] += " " + date
		}
		r.push(job.Deferred, 3, lines...)
		r.accepted(onSite("/news/2.html /news/1.html /about")...)
		r.nextDay(10)
		r.push("", 0, pageA)
		r.accepted(onSite("/a / /news /tag/a")...)
	})
}

func TestAnQiCMSTextSitemapGoesNewestFirst(t *testing.T) {
	withRig(t, Baidu, 10, func(r *rig) {
		dir := t.TempDir()
		for name, paths := range map[string]string{
			"sitemap.txt":  "/category.txt /archive-1.txt /archive-2.txt /tag-1.txt",
			"category.txt": "/ /c1", "archive-1.txt": "/one /two", "archive-2.txt": "/three", "tag-1.txt": "/t1",
		} {
			testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(onSite(paths), "\n")), 0o600))
		}
		r.cfg.Sources = []string{filepath.Join(dir, "sitemap.txt")}
		r.push("", 0)
		r.accepted(onSite("/three /two /one / /c1 /t1")...)
	})
}

func TestExcludedURLsAreNeitherSentNorLost(t *testing.T) {
	withRig(t, Baidu, 1, func(r *rig) {
		r.push(job.Deferred, 2, onSite("/a /b /x/old")...)
		for _, text := range []string{"/x/*", "*.pdf", pushtest.Site + "/茶/", "/*?print=*"} {
			pattern, err := ParsePattern(text)
			testenv.Must(t, err)
			r.cfg.Exclude = append(r.cfg.Exclude, pattern)
		}
		r.nextDay(10)
		r.push("", 0, onSite("/x /x/y/z /xy /d/e.pdf?v=1 /%E8%8C%B6 /c?print=1")...)
		r.accepted(onSite("/a /xy /b")...)
		r.cfg.Exclude = nil
		r.push("", 0)
		r.accepted(onSite("/x/old")...)
	})
	if _, err := ParsePattern("tag/*"); err == nil {
		t.Error("a pattern that no path can fit was accepted")
	}
}

func TestURLsTakenBeforeTheKeyFailedAreQueuedAgain(t *testing.T) {
	withRig(t, IndexNow, 0, func(r *rig) {
		r.cfg.Engine.maxBatch = 1
		r.Next(pushtest.Answer(202, ""), pushtest.Answer(202, ""), pushtest.Answer(403, ""))
		r.push("", 0, pageA)
		if got := r.push(job.BadCredential, 3, pageB, pageC); got.Done != 0 || got.Total != 3 {
			t.Errorf("%+v", got.Counts)
		}
		r.warnedOf("2 of the URLs were taken before the key was checked")
		r.push("", 0) // a 202, then a 200 that settles it
		r.Next(pushtest.Answer(403, ""))
		r.push(job.BadCredential, 1, pushtest.Site+"/d")
	})
}

func TestURLsTakenWithAnUncheckedKeyGoAgainWithANewOne(t *testing.T) {
	withRig(t, IndexNow, 0, func(r *rig) {
		r.cfg.Token = "mistyped-key"
		r.Next(pushtest.Answer(202, ""))
		r.push("", 0, pageA)
		r.push("", 0, pageA)
		r.cfg.Token = pushtest.Token
		r.push("", 0, pageA)
		r.accepted(pageA)
	})
}

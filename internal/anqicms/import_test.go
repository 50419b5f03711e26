package anqicms

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/job"
)

var (
	long  = strings.Repeat("标题", 100)
	words = strings.Repeat("word ", 50)
	// awkward are the documents that the site's own duplicate check lets through, and a plain one.
	awkward = []row{
		{"title": " \u3000Plain\t"},
		{"title": long + "1"}, {"title": long + "2"}, {"title": long + "3", "draft": true},
		{"title": words + "1", "publish_time": "2099-01-01"}, {"title": words + "2", "origin_url": "https://a.example/2", "draft": true},
		{"title": words + "3", "origin_url": "https://a.example/" + long + "3"}, {"title": words + "4", "origin_url": "https://a.example/" + long + "4"},
		{"title": "By id", "id": 5000}, {"title": long + "4", "id": 5001, "draft": true},
		{"title": "Only a picture", "id": 5002, "draft": true, "content": "<p><img src=/a.png></p>"},
		{"title": "A long description", "id": 5003, "description": strings.Repeat(long, 6)},
	}
)

func TestExactlyOnceWithoutTheLedger(t *testing.T) {
	withRig(t, func(r *rig) {
		n := len(awkward)
		first := r.run(repeat("done", n), n, awkward...)
		r.site.Edit(first[0].Document.ID, func(d *anqitest.Document) { d.SetTitle("Renamed by an editor") })
		r.site.Edit(first[1].Document.ID, func(d *anqitest.Document) { d.Status = anqitest.Binned })
		r.loseLedger()
		for i, l := range r.run(repeat("exists", n), n, awkward...) {
			if l.Document.ID != first[i].Document.ID || l.Document.Title == "" {
				r.Errorf("row %d was imported as %+v, and found as %+v", i+1, first[i].Document, l.Document)
			}
		}
	})
}

func TestAHitIsCompletedAtOnce(t *testing.T) {
	for _, fields := range awkward {
		withRig(t, func(r *rig) {
			r.onWrites(1, r.loseReply)
			start := time.Now()
			r.run("done", 1, fields)
			if took := time.Since(start); took >= DefaultSettle || r.posts != 2 {
				r.Errorf("%.40v: %d writes in %v", fields, r.posts, took)
			}
		})
	}
}

func TestAnEarlyMissProvesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(form url.Values) {
			if form.Get("title") == "Slow" && !form.Has("cover") {
				time.Sleep(DefaultSettle - time.Second)
			}
		}
		r.onWrites(1, func(w http.ResponseWriter, req *http.Request) bool {
			go r.loseReply(w, req)
			return false
		})
		r.run("done exists", 1, row{"title": "Slow"}, row{"title": "slow"})
		r.equal(r.posts, 2) // the second completes it
	})
}

func TestAWriteThatNeverLandedIsSentAgainWhileOthersGoOn(t *testing.T) {
	for name, fault := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"no reply":  func(http.ResponseWriter, *http.Request) bool { return false },
		"empty 200": answerWith(200, ""), "HTML 200": answerWith(200, "<html>closed</html>"), "text 200": answerWith(200, "ok"),
		"502": answerWith(502, "Bad Gateway"), "302": answerWith(302, ""),
	} {
		withRig(t, func(r *rig) {
			r.onWrites(1, fault)
			start, late := time.Now(), 0
			r.site.BeforeWrite = func(url.Values) {
				if time.Since(start) >= DefaultSettle {
					late++
				}
			}
			if r.run(repeat("done", 10), 10, numbered(10)...); late != 1 {
				r.Errorf("%s: %d documents were written after the wait, want just the lost one", name, late)
			}
		})
	}
}

func TestADocumentThatCrashesTheSiteHoldsUpNoOther(t *testing.T) {
	withRig(t, func(r *rig) {
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if req.PostFormValue("title") == "Document 1" {
				return answerWith(500, "<html>panic</html>")(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		r.contains(r.run("done uncertain done", 2, numbered(3)...)[1].Error, "not on the site")
	})
}

func TestEveryFirstReplyLost(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(1000, func(w http.ResponseWriter, req *http.Request) bool {
			if req.PostFormValue("cover") == "" {
				return r.loseReply(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		})
		r.run(repeat("done", 40), 40, numbered(40)...)
	})
}

func TestTheSiteIsDownForAWhile(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(url.Values) { time.Sleep(time.Second) }
		start := time.Now()
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if since := time.Since(start); since > 5*time.Second && since < 5*time.Minute {
				return answerWith(502, "<html>Bad Gateway</html>")(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		for i, l := range r.run(repeat("done", 100), 100, numbered(100)...) {
			r.equal(l.Document.ID, i+1)
		}
	})
}

func TestAFailedCheckIsNeverAMiss(t *testing.T) {
	for _, body := range []string{`{"code":-1,"msg":"Token错误"}`, `{"code":-1,"msg":"Error 1040: Too many connections"}`, `{"code":0}`, "", "<html>"} {
		withRig(t, func(r *rig) {
			r.options = []heed.Option{heed.WithMaxWait(time.Minute)}
			r.front = func(w http.ResponseWriter, req *http.Request) bool {
				switch {
				case isWrite(req):
					return r.loseReply(w, req)
				case req.URL.Path == archiveRoute && r.posts > 0:
					return answerWith(200, body)(w, req)
				}
				r.site.ServeHTTP(w, req)
				return true
			}
			r.run("uncertain", 1, row{"title": "A"})
			if _, err := r.try(row{"title": "A"}, row{"title": long}); err != nil || r.posts != 1 {
				r.Errorf("%q: %d writes, %v", body, r.posts, err)
			}
			r.front = nil
			r.run("done", 1, row{"title": "A"})
		})
	}
}

func TestOnlyTheSameRowIsTheSameDocument(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(url.Values) { time.Sleep(time.Second) }
		rows := append(numbered(20), row{"title": "Café 🚀"}, row{"title": "Café 🚀", "content": "Other."}, row{"title": "CAFE 🎉"}, row{"title": long}, row{"title": long})
		lines := r.run(repeat("done", 24)+" exists", 24, rows...)
		r.loseLedger()
		for i, l := range r.run(repeat("exists", 25), 24, rows...) {
			r.equal(l.Document.ID, lines[i].Document.ID)
		}
	})
}

func TestSomeoneElsesDocumentIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, title := range []string{"Hello", words + "theirs", "Holder"} {
			r.seed(url.Values{"title": {title}})
		}
		r.seed(url.Values{"title": {"Their draft"}, "draft": {"1"}, "origin_url": {"https://a.example/1"}})
		lines := r.run("exists exists failed exists exists", 4, row{"title": "hello"}, row{"title": words + "theirs"},
			row{"title": "Mine", "id": 3}, row{"title": "Holder", "id": 900}, row{"title": "Mine too", "origin_url": "https://a.example/1"})
		if want := (summary{1, "Hello", published, "http://www.example.com/news/1.html"}); lines[0].Document != want {
			r.Errorf("found %+v, want %+v", lines[0].Document, want)
		}
		r.contains(lines[2].Error, `id 3 belongs to another document, "Holder"`)
		for _, d := range r.site.Documents() {
			r.contains(d.Content, "Theirs.")
		}
	})
}

func TestOverwrite(t *testing.T) {
	withRig(t, func(r *rig) {
		r.seed(url.Values{"title": {"Hello"}, "origin_url": {"theirs"}})
		r.seed(url.Values{"title": {"Launch 🚀"}})
		r.run("done", 3, row{"title": long})
		r.loseLedger()
		r.tune = func(im *Importer) { im.Overwrite = true }
		r.onWrites(1, r.loseReply)
		r.run("done done done done done", 6, row{"title": "Hello", "content": "New."}, row{"title": "Hello"},
			row{"title": "Launch 🎉"}, row{"title": long, "content": "New."}, row{"title": "Fresh"})
		docs := r.site.Documents()
		r.contains(fmt.Sprint(docs[0].Content, docs[0].Origin, docs[1].Content, docs[2].Content), "<p>New.</p>theirsTheirs.<p>New.</p>")
	})
}

func TestABackslashNeverReachesTheSite(t *testing.T) {
	withRig(t, func(r *rig) {
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if _ = req.ParseForm(); strings.Contains(req.Form.Encode(), "%5C") {
				r.Errorf("sent %v", req.Form)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		lines := r.run("failed failed done", 1, row{"title": `C:\new`}, row{"title": "A", "origin_url": `a\`}, row{"title": "B"})
		r.contains(lines[0].Error, "backslash")
	})
}

func TestOnlyALivePageHasAnAddress(t *testing.T) {
	withRig(t, func(r *rig) {
		lines := r.run("done done done", 3, row{"title": "A", "draft": "yes"}, row{"title": "B", "publish_time": "1 Jan 2099"}, row{"title": "C", "date": "1999/1/1"})
		for i, state := range []string{draft, planned, published} {
			if d := lines[i].Document; d.State != state || (d.URL != "") != (state == published) {
				r.Errorf("got %+v, want it %s", d, state)
			}
		}
	})
}

func TestALargeDocumentGoesAsMultipart(t *testing.T) {
	withRig(t, func(r *rig) {
		content := "<p>" + strings.Repeat("长", 2<<20) + "</p>"
		if r.run("done", 1, row{"title": "A", "content": content}); r.site.Documents()[0].Content != content {
			r.Error("the content differs")
		}
	})
}

func TestTokenAndCategoriesAreCheckedFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		r.tune = func(im *Importer) { im.Site.Token = "wrong" }
		if s, err := r.try(numbered(20)...); err != nil || s.Reason != job.BadCredential || s.Pending != 20 {
			r.Errorf("a wrong token: %+v, %v", s, err)
		}
		r.tune = nil
		r.site.Categories = append(r.site.Categories, anqitest.Category{ID: 4, Parent: 3, Title: "Local", Model: 1})
		for category, want := range map[any]string{"Nwes": `line 2: the site has no category "Nwes"`, 9: "no category with id 9", "Local": "PARENT/NAME"} {
			_, err := r.try(row{"title": "A"}, row{"title": "B", "category": category})
			r.contains(fmt.Sprint(err), want)
		}
		if r.posts != 0 {
			r.Errorf("%d writes", r.posts)
		}
		r.run("done", 1, row{"title": "A", "category": "goods/local, 1"})
		r.contains(fmt.Sprint(r.site.Documents()[0].Form["category_ids[]"]), "[4 1]")

		r.tune = func(im *Importer) { im.CreateCategories = true }
		_, err := r.try(row{"title": "B", "category": "News/Trade"})
		r.contains(fmt.Sprint(err), `create "News/Trade" in the admin panel`)
		r.run("done done", 3, row{"title": "B", "category": "技术,News，新闻资讯"}, row{"title": "C", "category": []string{"技术", "News / Local"}})
		r.equal(r.site.Categories[4:], "[{5 0 技术 1} {6 0 新闻资讯 1}]")
		r.equal(r.site.Documents()[1].Form["category_ids[]"], "[5 1 6]")
		r.equal(r.site.Documents()[2].Form["category_ids[]"], "[5 2]")
	})
}

func TestATokenChangedMidwayLeavesTheRestPending(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(100, answerWith(200, `{"code":-1,"msg":"Token错误"}`))
		if s, err := r.try(numbered(50)...); err != nil || s.Reason != job.BadCredential || s.Pending != 50 {
			r.Errorf("%+v, %v", s, err)
		}
	})
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://WWW.example.com/": "https://www.example.com", "http://h:8001/en/api/import/archive/": "http://h:8001/en",
		"www.example.com": "<nil>", "http://h/api/import/archive?token=x": "<nil>",
	} {
		if got, _ := ParseURL(text); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}

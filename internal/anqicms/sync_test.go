package anqicms

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heed/heed/internal/anqicms/anqitest"
)

func TestAnEditIsReportedUntilItIsOverwritten(t *testing.T) {
	for _, id := range []any{nil, "a", 5000} {
		withRig(t, func(r *rig) {
			version := func(text string) []row { return []row{{"title": "A", "content": text, "id": id}, {"title": "B"}} }
			r.run("done done", 2, version("One.")...)
			for range 2 {
				r.contains(r.run("exists done", 2, version("Two.")...)[0].Note, "--overwrite")
				r.equal(r.ending.Changed, 1)
			}
			r.overwrite()
			for i, text := range []string{"Two.", "One.", "Two."} {
				for range 2 {
					id := r.run("done done", 2, version(text)...)[0].Document.ID
					r.site.Edit(id, func(d *anqitest.Document) { r.equal(d.Content+d.Description, "<p>"+text+"</p>"+text) })
					r.equal([]int{r.posts, r.ending.Changed}, []int{3 + i, 0})
				}
			}
		})
	}
}

func TestAnUpdateKeepsWhatAnEditorSet(t *testing.T) {
	for _, lostLedger := range []bool{false, true} {
		withRig(t, func(r *rig) {
			r.site.NamedPages = true
			r.run("done", 1, row{"title": "A", "keywords": "one"})
			r.edit(func(d *anqitest.Document) {
				d.SEOTitle, d.Slug, d.Description, d.Images, d.Price, d.Status = "Theirs", "their-slug", "Their words.", []string{"/uploads/theirs.png"}, 199, anqitest.Draft
			})
			if lostLedger {
				r.loseLedger()
			}
			r.overwrite()
			for _, text := range []string{"Two.", "Three."} {
				r.run("done", 1, row{"title": "A", "keywords": text, "content": text})
				d := r.site.Documents()[0]
				r.equal([]any{d.SEOTitle, d.Slug, d.Description, d.Images, d.Price, d.Status}, "[Theirs their-slug Their words. [/uploads/theirs.png] 199 0]")
				r.equal(d.Keywords+d.Content, text+"<p>"+text+"</p>")
			}
		})
	}
}

func TestOnlyTheFieldsThatChangedReplaceAnEditors(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("done", 1, row{"title": "A", "keywords": "mine", "seo_title": "Mine", "draft": true})
		r.edit(func(d *anqitest.Document) {
			d.SetTitle("Renamed")
			d.Keywords, d.SEOTitle, d.Category, d.Status = "theirs", "Theirs", 2, anqitest.Published
		})
		r.overwrite()
		r.run("done", 1, row{"title": "A", "keywords": "mine", "seo_title": "New", "draft": true, "content": "New."})
		d := r.site.Documents()[0]
		r.equal([]any{d.Title, d.Keywords, d.SEOTitle, d.Category, d.Status, d.Description}, "[Renamed theirs New 2 1 New.]")
	})
}

func TestWhatAnUpdateWouldLoseIsSkipped(t *testing.T) {
	for why, change := range map[string]func(*anqitest.Document){
		"password":    func(d *anqitest.Document) { d.Password = "hush" },
		"recycle bin": func(d *anqitest.Document) { d.Status = anqitest.Binned },
		"an editor":   func(d *anqitest.Document) { d.Tags = []string{"theirs"} },
	} {
		withRig(t, func(r *rig) {
			r.run("done", 1, row{"title": "A"})
			r.edit(change)
			r.overwrite()
			r.contains(r.run("failed", 1, row{"title": "A", "content": "New."})[0].Error, why)
			r.equal(r.posts, 1)
			r.tune = func(im *Importer) { im.Overwrite, im.Again = true, true }
			r.run(map[bool]string{true: "done", false: "failed"}[why == "an editor"], 1, row{"title": "A", "content": "New."})
		})
	}
}

func TestADocumentIsFollowedThroughEdits(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.NamedPages = true
		r.overwrite()
		r.save("b.md", "# Same\nFirst.", "c.md", "# Same\nSecond.")
		r.run("done done", 2)
		r.save("a.md", "# Same\nThird.", "b.md", "# Same\nFirst, edited.")
		if err := os.Rename(filepath.Join(r.folder, "c.md"), filepath.Join(r.folder, "d.md")); err != nil {
			r.Fatal(err)
		}
		r.run("done done done", 3)
		r.save("b.md", "# Retitled\nFirst, edited again.")
		r.run("done done done", 3)
		var got []string
		for _, d := range r.site.Documents() {
			got = append(got, d.Title+" "+d.Slug+" "+strings.TrimSpace(d.Description))
		}
		r.equal(strings.Join(got, "|"), "Retitled same First, edited again.|Same same-1 Second.|Same same-2 Third.")

		r.folder = ""
		r.run("done", 4, row{"title": "Mispelt", "content": words})
		r.run("done", 4, row{"title": "Misspelt", "content": words})
	})
}

func TestAFileThatHoldsAnotherPostIsAnotherDocument(t *testing.T) {
	withRig(t, func(r *rig) {
		r.overwrite()
		r.save("today.md", "---\ntitle: Monday\ndate: 1999-03-01\n---\nRain.")
		r.run("done", 1)
		r.save("today.md", "---\ntitle: Tuesday\ndate: 1999-03-02\n---\nSun.")
		r.run("done", 2)
	})
}

func TestAnIDNamesTheDocumentToOverwrite(t *testing.T) {
	withRig(t, func(r *rig) {
		r.seed(url.Values{"title": {"Theirs"}})
		r.overwrite()
		r.run("done", 1, row{"title": "Mine", "id": 1})
		r.equal(r.site.Documents()[0].Title, "Mine")
	})
}

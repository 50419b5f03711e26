package anqicms

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/job"
)

func TestACorrectedRowFillsWhatItsFailureLeft(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.MaxContent = 100
		rows := []row{
			{"title": "Big", "content": words},
			{"title": "Product", "id": 6000, "category": "Goods"},
			{"title": "Described", "id": 6001, "category": "Goods", "description": "About it."},
			{"title": "Mispelt", "id": 6002, "category": "Goods"},
		}
		for _, keywords := range []string{"wrong", "still wrong"} {
			for _, fields := range rows {
				fields["keywords"] = keywords
			}
			for _, l := range r.run(repeat("failed", 4), 4, rows...) {
				r.contains(l.Error, "perhaps with no content")
			}
			time.Sleep(time.Hour)
		}
		for _, fields := range rows {
			fields["content"], fields["sku"] = "Short.", "S-1"
		}
		rows[3]["title"] = "Misspelt"
		r.run(repeat("done", 4), 4, rows...)
		for _, d := range r.site.Documents() {
			if d.Content == "" || d.Status != anqitest.Published {
				r.Errorf("the corrected row left %+v", d)
			}
		}
	})
}

func TestWhatAnEditorFinishedIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.MaxContent = 100
		id := r.run("failed", 1, row{"title": "Big", "content": words})[0].Document.ID
		time.Sleep(time.Hour)
		r.site.Edit(id, func(d *anqitest.Document) { d.Content = "By hand." })
		r.run("exists", 1, row{"title": "Big"})
		r.contains(r.site.Documents()[0].Content, "By hand.")
	})
}

func TestARefusalDoesNotMakeAWholeDocumentIncomplete(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run("done", 1, row{"title": "A"})
		r.loseLedger()
		r.onWrites(1, answerWith(200, `{"code":-1,"msg":"请选择一个栏目"}`))
		r.overwrite()
		r.run("failed", 1, row{"title": "A", "content": "New."})
		r.tune = nil
		r.run("exists", 1, row{"title": "A", "content": "Newer."})
	})
}

func TestALostRefusalIsNotSettledByItsEmptyDraft(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(1, r.loseReply)
		product := row{"title": "Product", "id": 6000, "category": "Goods", "description": "About it."}
		r.contains(r.run("failed", 1, product)[0].Error, "SKU")
		product["sku"] = "S-1"
		r.run("done", 1, product)
	})
}

func TestAutomaticIDsDoNotOverwriteExplicitOnes(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		r.onWrites(1, func(http.ResponseWriter, *http.Request) bool { return false })
		r.site.BeforeWrite = func(form url.Values) {
			if form.Has("id") && time.Since(start) < counterLife {
				r.Error("an explicit id was sent while the site's counter could reach it")
			}
		}
		r.run("failed done done done", 3, row{"title": "Two", "id": 2}, row{"title": "Three", "id": 3}, row{"title": "A"}, row{"title": "B"})
	})
}

func TestARerunWaitsForTheSiteToNoticeExplicitIDs(t *testing.T) {
	withRig(t, func(r *rig) {
		rows := []row{{"title": "A"}, {"title": "Far", "id": counterReach + 2}}
		r.run("done done", 2, rows...)
		rows = append(rows, numbered(counterReach+1)...)
		s, err := r.try(rows...)
		if wait := time.Until(s.ResumeAt); err != nil || s.Reason != job.Deferred || wait < counterLife || wait > counterLife+time.Minute {
			r.Fatalf("%+v, %v", s, err)
		}
		time.Sleep(time.Until(s.ResumeAt))
		r.site.NextID = counterReach + 3
		r.run(repeat("done", len(rows)), len(rows), rows...)
	})
}

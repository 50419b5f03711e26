package anqicms

import (
	"bytes"
	picturelib "image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heed/heed/internal/anqicms/anqitest"
)

func pixels(width int) string {
	var file bytes.Buffer
	_ = png.Encode(&file, picturelib.NewGray(picturelib.Rect(0, 0, width, 1)))
	return file.String()
}

// shows checks that a document's images are these files on the site.
func (r *rig) shows(d anqitest.Document, want ...string) {
	r.Helper()
	files, _ := r.site.Files()
	var got []string
	for _, m := range regexp.MustCompile(`src="([^"]*)"`).FindAllStringSubmatch(d.Content, -1) {
		got = append(got, string(files[m[1]]))
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		r.Errorf("the wrong images in %s", d.Content)
	}
}

func TestImagesAreUploadedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("_posts/a.md", "---\ntitle: A\ncover: /images/top.png\n---\n![](one.png) ![](<a/我的 图.png>) ![](/images/top.png?v=2) ![](a/plan.svg)\n\n`<img src=\"x.png\">`",
			"_posts/b.md", "# B\n![](../images/copy.png) ![](plan.svg)",
			"_posts/a/one.png", pixels(1), "_posts/a/我的 图.png", pixels(2), "images/top.png", pixels(3), "images/copy.png", pixels(1),
			"_posts/a/plan.svg", "<svg>a</svg>", "_posts/b/plan.svg", "<svg>b</svg>")
		r.run("done done", 2)
		docs := r.site.Documents()
		files, uploads := r.site.Files()
		r.shows(docs[0], pixels(1), pixels(2), pixels(3), "<svg>a</svg>")
		r.shows(docs[1], pixels(1), "<svg>b</svg>")
		r.equal([]any{uploads, string(files[docs[0].Images[0]]) == pixels(3)}, "[5 true]")

		r.save("_posts/a/one.png", pixels(4))
		r.run("exists done", 2)
		r.overwrite()
		r.run("done done", 2)
		r.shows(r.site.Documents()[0], pixels(4), pixels(2), pixels(3), "<svg>a</svg>")
		_, uploads = r.site.Files()
		r.equal(uploads, 6)
	})
}

func TestNoPathLeavesTheFolder(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("../secret.png", pixels(1), "notes.txt", "private", "bad.png", "no picture")
		outside := filepath.Join(r.folder, "../secret.png")
		_ = os.Symlink(outside, filepath.Join(r.folder, "link.png")) // without one, the image is simply missing
		for i, src := range []string{"../secret.png", "%2e%2e/secret.png", `..\secret.png`, "/secret.png", "link.png", "file://" + outside, "notes.txt", "bad.png"} {
			r.save(string(rune('a'+i))+".html", "<title>"+src[len(src)-3:]+string(rune('a'+i))+`</title><img src="`+src+`">`)
		}
		for _, l := range r.run(repeat("failed", 8), 0) {
			r.contains(l.Error, "the image")
		}
		_, uploads := r.site.Files()
		r.equal(uploads, 0)
	})
}

func TestOtherAddressesAreLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		const content = `<P><IMG SRC='https://a.example/a.png' srcset="https://a.example/w_1,h_2/a.png 2x"><img src=/uploads/b.png><img src="data:image/png;base64,AA"><a href=#top>&nbsp;</a></P><img src="unfinished`
		r.run("done", 1, row{"title": "A", "content": content})
		r.equal(r.site.Documents()[0].Content, content)
	})
}

func TestLinksLeadToTheImportedPages(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("new.md", "---\ntitle: New\ndate: 1999-02-01\npermalink: /notes/newest/\n---\n[a](sub/old.md#part) [b](/1999/01/01/old/) [c](/tags/old/) [d](later.md)",
			"sub/old.md", "---\ntitle: Old\ndate: 1999-01-01\n---\n[a](../new.md) [b](/notes/newest)")
		links := func(i int) string {
			found := regexp.MustCompile(`href="[^"]*"`).FindAllString(r.site.Documents()[i].Content, -1)
			return strings.NewReplacer(`href=`, "", `"`, "", anqitest.Base+"/news/", "").Replace(strings.Join(found, " "))
		}
		r.run("done done", 2)
		r.equal(links(0), "2.html 2.html")
		r.equal(links(1), "1.html#part 1.html /tags/old/ later.md")
		r.equal(r.posts, 3)

		r.save("later.md", "# Later\nText.")
		r.run("done done done", 3)
		r.equal(links(1), "1.html#part 1.html /tags/old/ 3.html")
		r.run("done done done", 3)
		r.equal([]int{r.posts, r.ending.Changed}, "[5 0]")
	})
}

func TestALinkIsNotWorthAnEditorsText(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("a.md", "# A\n[b](b.md)")
		r.run("done", 1)
		r.edit(func(d *anqitest.Document) { d.Content = "By hand." })
		r.save("b.md", "# B\nText.")
		r.run("done done", 2)
		r.equal(r.site.Documents()[0].Content, "By hand.")
		r.contains(r.told, "left as they are")
	})
}

package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRobots(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/robots.txt":
			fmt.Fprintf(w, "# Hello\r\nUser-agent: *\r\nDisallow: /x\r\nSITEMAP:http://%s/a.txt # pages\r\nSitemap: /b.txt\r\nSitemap: https://other.test/c.txt", r.Host)
		case "/a.txt", "/b.txt":
			fmt.Fprintf(w, "http://%s%s", r.Host, r.URL.Path[:2])
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()

	r := newRecorder(t, server.URL)
	err := r.Read(t.Context(), server.URL+"/robots.txt")
	if err != nil || !slices.Equal(r.pages, []string{"/a", "/b"}) || len(r.missed) != 1 || !strings.Contains(r.missed[0], "other.test/c.txt is not on") {
		t.Errorf("%q, missed %q, %v", r.pages, r.missed, err)
	}
	r = newRecorder(t, server.URL)
	err = r.Read(t.Context(), server.URL+"/sitemap.xml")
	if err != nil || len(r.pages) > 0 || len(r.missed) != 1 || !strings.Contains(r.missed[0], "404 Not Found; the site's robots.txt names "+server.URL+"/a.txt") {
		t.Errorf("%q, missed %q, %v", r.pages, r.missed, err)
	}
	if _, err := readText(t, "User-agent: *\nDisallow:\n"); err == nil || !strings.Contains(err.Error(), "no Sitemap line") {
		t.Errorf("got %v", err)
	}
}

func TestStrayBytesBeforeASitemap(t *testing.T) {
	const sitemap = `<?xml version="1.0" encoding="UTF-8"?><urlset><url><loc>https://a.test/a</loc></url></urlset>`
	for _, stray := range []string{"\n\ufeff", "\ufeff\ufeff", "\x00\x00", "\xa1\xa1 ", "<br />\n<b>Warning</b>: a < b in <b>/x.php</b><br />\n", "Deprecated: f() in /x.php on line 3\n"} {
		if r, err := readText(t, stray+sitemap); err != nil || !slices.Equal(r.pages, []string{"/a"}) {
			t.Errorf("%q: %q, %v", stray, r.pages, err)
		}
	}
	if _, err := readText(t, "<!DOCTYPE html><html><pre>"+sitemap); err == nil {
		t.Error("a web page that quotes a sitemap was read as one")
	}
	if r, err := readText(t, "\n\ufeffhttps://a.test/a\n# was <urlset>\n"); err != nil || !slices.Equal(r.pages, []string{"/a"}) {
		t.Errorf("a list: %q, %v", r.pages, err)
	}
}

func TestZonesInFeeds(t *testing.T) {
	for _, clock := range []string{"10:00:00 Z", "10:00:00Z", "10:00 UT", "10:00:00 GMT", "10:00:00", "18:00:00 +0800", "18:00:00 +08:00", "18:00:00 GMT+8"} {
		if got, ok := parseTime("Mon, 02 Mar 2026 " + clock); !ok || !got.Equal(time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: got %v, %v", clock, got, ok)
		}
	}
}

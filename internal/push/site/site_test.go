package site

import (
	"net/url"
	"strings"
	"testing"
)

func TestSpellingsOfOneURLShareAKey(t *testing.T) {
	for key, spellings := range map[string][]string{
		"https://example.com/%E6%96%B0%E9%97%BB/1.html": {"https://example.com/新闻/1.html", "https://example.com/%e6%96%b0闻/1.html"},
		"https://example.com/?q=%D0%AF":                 {"HTTPS://Example.COM:443?q=Я#top", "\u200b https://example.com/?q=%d0%af\u00a0"},
		"http://xn--e1afmkfd.xn--p1ai/~a":               {"http://Пример.рф:80/%7Ea"},
		"https://example.com/a%20b%25.html":             {"https://example.com/a b%.html"},
		"http://[::1]:8080/":                            {"http://[::1]:8080"},
	} {
		for _, text := range append(spellings, key) {
			if u, err := ParseURL(text); err != nil || u.Key() != key {
				t.Errorf("%q has the key %q, %v; want %q", text, u.Key(), err, key)
			}
		}
	}
}

func TestEscapesAreSentAsTheSiteWroteThem(t *testing.T) {
	for _, text := range []string{"https://example.com/%e6%96%b0", "https://example.com/a%2Fb?x=1&y=a+b", "https://example.com/%D0%C2%CE%C5"} {
		if u, err := ParseURL(text); err != nil || u.String() != text {
			t.Errorf("%q is sent as %q, %v", text, u, err)
		}
	}
	if u, _ := ParseURL("https://example.com/a%2Fb"); u.Key() == "https://example.com/a/b" {
		t.Error("an escaped slash was taken for a slash")
	}
}

func TestParseURLRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"example.com/a":                "https://",
		"ftp://example.com/":           "https://",
		"https:///a":                   "host",
		"https://me:pw@example.com/":   "password",
		"https://example.com/a\nb":     "line break",
		"https://example.com/\xd0\xc2": "--encoding",
		"https://example.com/" + strings.Repeat("a", MaxLength): "longer",
	} {
		if _, err := ParseURL(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an error with %q", text, err, want)
		}
	}
	if _, err := ParseURL("https://example.com/" + strings.Repeat("%E6%96%B0", 300)); err != nil {
		t.Errorf("300 escaped characters: %v", err)
	}
}

func TestHas(t *testing.T) {
	for _, c := range []struct {
		site, url string
		want      bool
	}{
		{"www.example.com", "http://WWW.example.com/a", true},
		{"https://www.example.com/", "https://example.com/a", false},
		{"https://example.com", "https://example.com:8443/a", false},
		{"https://example.com", "https://example.com.cn/a", false},
		{"https://example.com/blog", "https://example.com/blog?page=2", true},
		{"https://example.com/blog", "https://example.com/blogs/a", false},
		{"https://example.com/新闻/", "https://example.com/%e6%96%b0%e9%97%bb/1", true},
	} {
		s, err := Parse(c.site)
		if u, _ := ParseURL(c.url); err != nil || s.Has(u) != c.want {
			t.Errorf("%s has %s: got %t, %v", c.site, c.url, !c.want, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"https://example.com/新闻?a=%zz#b", "http://Пример.рф:80", "http://[::1]:/%", "http://::", "https://a/%%34%31"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL(text)
		if err != nil || len(u.String()) > MaxLength {
			return
		}
		if _, err := url.Parse(u.String()); err != nil {
			t.Fatalf("%q is sent as %q: %v", text, u, err)
		}
		for _, spelling := range []string{u.String(), u.Key()} {
			if again, err := ParseURL(spelling); err != nil || again.Key() != u.Key() {
				t.Fatalf("%q has the key %q, but %q has %q, %v", text, u.Key(), spelling, again.Key(), err)
			}
		}
	})
}

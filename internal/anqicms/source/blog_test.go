package source

import (
	"fmt"
	"strings"
	"testing"
)

// readOne reads the first of the pages by name.
func readOne(t *testing.T, files map[string]string, opts Options) *Document {
	t.Helper()
	docs, err := readAll(writeFolder(t, files), "", opts)
	if err != nil {
		t.Fatal(err)
	}
	return docs[0]
}

func TestPagesAsGeneratorsKeepThem(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.md", "title: A\ntags:\n- x\n\n# why\ndate: 2015-04-01\n---\nb\n\n---\nc", "map[content:[<p>b</p>\n<hr>\n<p>c</p>] publish_time:[2015-04-01 00:00:00] tag:[x] title:[A]] []"},
		{"a.md", "Note: read this\n---\nb", "map[content:[<h2>Note: read this</h2>\n<p>b</p>]] []"},
		{"a.md", "\"title\": \"A\",\n\"draft\": true\n;;;\nb", "map[content:[<p>b</p>] draft:[true] title:[A]] []"},
		{"a.md", "{\n  \"title\": \"A\"\n}\nb", "map[content:[<p>b</p>] title:[A]] []"},
		{"a.md", "---\ntitle: A\ncategories:\n- [技术, Go]\n- [日记]\n- 生活\n---\nb", "map[content:[<p>b</p>] title:[A]] [{0 技术/Go} {0 日记} {0 生活}]"},
		{"2015-04-02-a.md", "# A\nb", "map[content:[<p>b</p>] publish_time:[2015-04-02 00:00:00] title:[A]] []"},
		{"2015-4-2-a/index.md", "# A\nb", "map[content:[<p>b</p>] publish_time:[2015-04-02 00:00:00] title:[A]] []"},
		{"2015-04-02-a.md", "---\ndate: 2016-01-01\n---\n# A\nb", "map[content:[<p>b</p>] publish_time:[2016-01-01 00:00:00] title:[A]] []"},
		{"2015-44-02-a.md", "# A\nb", "map[content:[<p>b</p>] title:[A]] []"},
		{"_a.md", "# A\nb", "map[content:[<p>b</p>] draft:[true] title:[A]] []"},
		{"a.md", "---\ncover: img/a.png\n---\n# A\nb", "map[content:[<p>b</p>] logo:[img/a.png] title:[A]] []"},
		{"a.md", "---\ncover:\n  image: a.png\n---\n# A\nb", "map[content:[<p>b</p>] logo:[a.png] title:[A]] []"},
		{"a.html", "<meta charset=\"gb2312\"><title>\xb2\xe8</title><body><p>b</p>", "map[content:[<p>b</p>] title:[茶]] []"},
		{"a.html", "<META http-equiv=Content-Type content='text/html; charset=Big5'><title>\xaf\xf9</title><body>b", "map[content:[b] title:[茶]] []"},
		{"a.html", "<meta charset=\"gb2312\"><title>茶</title><body>b", "map[content:[b] title:[茶]] []"},
	} {
		doc := readOne(t, map[string]string{c.name: c.text}, Options{})
		if got := fmt.Sprint(doc.Form, doc.Categories); got != c.want {
			t.Errorf("%s, %q:\n got %q\nwant %q", c.name, c.text, got, c.want)
		}
	}
}

func TestAGeneratorsProjectGivesOnlyItsWriting(t *testing.T) {
	const page, built = "# A\nb", "<title>A</title><body>b"
	for name, files := range map[string]map[string]string{
		"Hexo": {"_config.yml": "", "source/_posts/a.md": page, "scaffolds/post.md": "---\ntitle: {{ title }}\n---\n",
			"public/a/index.html": built, "node_modules/x/README.md": page, "themes/x/README.md": page},
		"Jekyll":       {"_config.yml": "", "_posts/a.md": page, "_site/a.html": built, "_layouts/post.html": built, "README.md": page},
		"Hugo":         {"config.toml": "", "content/public/a.md": page, "archetypes/default.md": page, "public/a/index.html": built},
		"no generator": {"public/a.md": page},
	} {
		if docs, err := readAll(writeFolder(t, files), "", Options{}); err != nil || len(docs) != 1 {
			t.Errorf("%s: got %d documents and %v, want one", name, len(docs), err)
		}
	}
}

func TestEmphasisBesideChinesePunctuation(t *testing.T) {
	for text, want := range map[string]string{
		"**注意：**这是":           "<strong>注意：</strong>这是",
		"他说**“好”**就走，*（轻声）*地": "他说<strong>“好”</strong>就走，<em>（轻声）</em>地",
		"用**`go`**写~~（旧）~~的":  "用<strong><code>go</code></strong>写<del>（旧）</del>的",
		"**甲：**乙**丙。**丁":      "<strong>甲：</strong>乙<strong>丙。</strong>丁",
		"三 * 四 * 五，a**:b**c":  "三 * 四 * 五，a**:b**c",
		"`**注意：**这是`":         "<code>**注意：**这是</code>",
	} {
		if got, err := Markdown.toHTML(text); got != "<p>"+want+"</p>" || err != nil {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestTemplateTags(t *testing.T) {
	for _, c := range []struct {
		text, want string
		noticed    bool
	}{
		{`x {% asset_img "b c.png" A <b> %}`, `<p>x <img src="a/b%20c.png" alt="A &lt;b&gt;"></p>`, false},
		{"x {% post_link 2015-04-02-peas %}", `<p>x <a href="old/2015-04-02-peas.md">Peas</a></p>`, false},
		{"[x]({% post_url 2015-04-02-peas %})", `<p><a href="old/2015-04-02-peas.md">x</a></p>`, false},
		{"[x]({{ site.baseurl }}{% link _posts/old/2015-04-02-peas.md %})", `<p><a href="old/2015-04-02-peas.md">x</a></p>`, false},
		{`[x]({{< ref "2015-04-02-peas.md#top" >}})`, `<p><a href="old/2015-04-02-peas.md#top">x</a></p>`, false},
		{`![]({{ "/i/a.png" | relative_url }})`, `<p><img src="/i/a.png" alt=""></p>`, false},
		{"{% highlight go %}\n{% raw %}a *b* {{ c }}{% endraw %}\n{% endhighlight %}", "<pre><code class=\"language-go\">a *b* {{ c }}\n</code></pre>", false},
		{"{% raw %}\n```\n{% asset_img a.png %}\n```\n{% endraw %}", "<pre><code>{% asset_img a.png %}\n</code></pre>", false},
		{"`{% asset_img a.png %}`", "<p><code>{% asset_img a.png %}</code></p>", false},
		{"{% post_link gone %}", "<p>{% post_link gone %}</p>", true},
		{"{% include note.html %}", "<p>{% include note.html %}</p>", true},
		{"{{< youtube x >}}", "<p>{{&lt; youtube x &gt;}}</p>", true},
		{"a {{}} b", "<p>a {{}} b</p>", false},
		{"{{ page.title }}", "<p>{{ page.title }}</p>", true},
		{`$\frac{{a}}{b}$`, `<p>$\frac{{a}}{b}$</p>`, false},
	} {
		doc := readOne(t, map[string]string{"a.md": "# A\n" + c.text, "old/2015-04-02-peas.md": "# Peas\nx"}, Options{})
		if got := doc.Form.Get("content"); got != c.want || (len(doc.Notices) > 0) != c.noticed {
			t.Errorf("%s:\n got %q, %q\nwant %q", c.text, got, doc.Notices, c.want)
		}
	}
}

// tangles would take a parser minutes, or overflow its stack.
func tangles() map[string]string {
	r := strings.Repeat
	return map[string]string{
		"links":       r("[a](", 100_000),
		"heading":     "## " + r("[a](", 100_000),
		"brackets":    r("[", 200_000) + r("]", 200_000),
		"emphasis":    r("*a_ ", 100_000),
		"comments":    "a " + r("<!--", 100_000),
		"quotes":      r(">", 400_000),
		"lists":       r("- ", 200_000) + "a",
		"table":       r("|a", 20_000) + "\n" + r("|-", 20_000) + "\n" + r("b\n", 20_000),
		"definitions": r("[a]: b\n", 60_000),
		"one address": "[a]: /" + r("b", 200_000) + "\n\n" + r("[a]\n\n", 40_000),
		"yaml":        "---\na: " + r("[", 5000) + r("]", 5000) + "\n---\nx",
		"yaml lists":  "---\na:\n" + r("- ", 5000) + "b\n---\nx",
		"toml":        "+++\na = " + r("[", 3_000_000) + "\n+++\nx",
		"toml hidden": "+++\na = " + r(`["]",`, 20_000) + r("]", 20_000) + "\n+++\nx",
		"toml keys":   "+++\n[" + r("a.", 50_000) + "a]\n+++\nx",
		"many keys":   "---\n" + r("a: b\n", 100_000) + "---\nx",
	}
}

func TestTanglesAreRefused(t *testing.T) {
	for name, text := range tangles() {
		t.Run(name, func(t *testing.T) {
			docs, err := readAll(writeFolder(t, map[string]string{"a.md": text}), "", Options{})
			if err == nil {
				err = fmt.Errorf("%s", docs[0].Fault)
			}
			if said := err.Error(); !strings.Contains(said, "limit of") && !strings.Contains(said, "too much markup") && !strings.Contains(said, "larger than") {
				t.Errorf("got %.200q", said)
			}
		})
	}
}

func TestLongPagesAreNotTangles(t *testing.T) {
	r := strings.Repeat
	for _, text := range []string{
		r("[a page](https://www.example.com/a/page.html)\n", 2000),
		r("Some **bold** text, with `code` and [a link](/a).\n\n", 10_000),
		"|a|b|c|\n|-|-|-|\n" + r("|*a*|[b](c)|d|\n", 5000),
		"![](data:image/png;base64," + r("A", 2<<20) + ")",
	} {
		if _, err := Markdown.toHTML(text); err != nil {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

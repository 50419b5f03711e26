package source

import (
	"fmt"
	"strings"
	"testing"
)

const wordPressExport = `<?xml version="1.0" encoding="UTF-8" ?>
<!-- generator="WordPress" -->
<rss version="2.0" xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/" xmlns:content="http://purl.org/rss/1.0/modules/content/" xmlns:wp="http://wordpress.org/export/1.2/">
<channel><title>Garden</title><wp:wxr_version>1.2</wp:wxr_version>
<wp:category><wp:category_nicename>peas</wp:category_nicename><wp:category_parent>veg</wp:category_parent><wp:cat_name>Peas</wp:cat_name></wp:category>
<wp:category><wp:category_nicename>veg</wp:category_nicename><wp:category_parent/><wp:cat_name><![CDATA[Fruit &amp; veg]]></wp:cat_name></wp:category>
<item><title><![CDATA[Sow &amp; reap]]></title><link>https://old.example/sow/</link>
 <content:encoded><![CDATA[One` + "\x08" + `two

Three]]></content:encoded><excerpt:encoded><![CDATA[<b>Short</b>]]></excerpt:encoded>
 <wp:post_id>7</wp:post_id><wp:post_date>2015-04-01 08:00:00</wp:post_date><wp:post_name>sow</wp:post_name><wp:status>publish</wp:status><wp:post_type>post</wp:post_type>
 <category domain="category" nicename="peas">Peas</category><category domain="post_tag" nicename="spring">Spring</category><category domain="post_format" nicename="x">Aside</category>
 <wp:postmeta><wp:meta_key>_thumbnail_id</wp:meta_key><wp:meta_value>9</wp:meta_value></wp:postmeta>
 <wp:comment><wp:comment_content>Nice</wp:comment_content></wp:comment></item>
<item><title>Locked</title><content:encoded>x</content:encoded><wp:post_date>0000-00-00 00:00:00</wp:post_date><wp:post_name>%e8%8c%b6</wp:post_name><wp:status>publish</wp:status>
 <wp:post_password>abc</wp:post_password><wp:post_type>post</wp:post_type><category domain="category" nicename="uncategorized">未分类</category></item>
<item><title>Mine</title><content:encoded>x</content:encoded><wp:status>private</wp:status><wp:post_type>post</wp:post_type></item>
<item><title>Binned</title><wp:status>trash</wp:status><wp:post_type>post</wp:post_type></item>
<item><title>About</title><content:encoded>x</content:encoded><wp:status>publish</wp:status><wp:post_type>page</wp:post_type></item>
<item><wp:post_id>9</wp:post_id><wp:post_type>attachment</wp:post_type><wp:attachment_url>https://old.example/a.png</wp:attachment_url></item>
</channel></rss>`

func TestWordPressExport(t *testing.T) {
	docs, err := readAll("-", "\n"+wordPressExport, Options{Defaults: map[string]string{"category": "News"}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, doc := range docs {
		got = append(got, fmt.Sprint(doc.Label, doc.Form, doc.Categories, doc.Aliases, doc.Fault))
	}
	const want = `post-7map[content:[<p>One two</p>
<p>Three</p>] description:[Short] logo:[https://old.example/a.png] publish_time:[2015-04-01 08:00:00] status:[publish] tag:[Spring] title:[Sow & reap] url_token:[sow]] [{0 Fruit & veg/Peas}] [https://old.example/sow/]
map[content:[<p>x</p>] draft:[true] status:[publish] title:[Locked]] [{0 News}] []
map[content:[<p>x</p>] draft:[true] status:[private] title:[Mine]] [{0 News}] []`
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if said := fmt.Sprint(docs[0].Notices); !strings.Contains(said, "page × 1, trash × 1") {
		t.Errorf("what was left out is not told: %s", said)
	}
	if docs, err := readAll("-", wordPressExport, Options{PostTypes: []string{"page"}}); err != nil || len(docs) != 1 || docs[0].Title() != "About" {
		t.Errorf("pages: %v, %v", docs, err)
	}
	for text, want := range map[string]string{
		wordPressExport[:len(wordPressExport)/2]:                      "cut short",
		"<rss><channel><item><title>a</title></item></channel></rss>": "not a WordPress export",
	} {
		if _, err := readAll("-", text, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWordPressParagraphs(t *testing.T) {
	for text, want := range map[string]string{
		"a<br />\r\nb\nc\n<!--more-->\nd":                             "<p>a<br>\nb<br>\nc</p>\n<p>d</p>\n",
		"<h2>a</h2>\nb <a\nhref=x>c</a>\n<pre>d\n\n<B>e</B></pre>f":   "<h2>a</h2><p>b <a href=x>c</a></p>\n<pre>d\n\n<B>e</B></pre><p>f</p>",
		"<blockquote>a\n\nb</blockquote><ul><li><ul></ul>c</li></ul>": "<blockquote><p>a</p>\n<p>b</p>\n</blockquote><ul><li><ul></ul>c</li></ul>",
		`[caption id="x"]<img src="a.png" /> A pea[/caption]`:         `<figure><img src="a.png" /><figcaption>A pea</figcaption></figure>`,
		"<!-- wp:paragraph -->\n<p>a</p>\n<!-- /wp:paragraph -->":     "<p>a</p>",
	} {
		if got := wordPressHTML(text); got != strings.TrimSpace(want) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

package source

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatMarksARowPrivateMakesItADraft(t *testing.T) {
	const draft, live, refused = "draft", "live", "refused"
	for want, rows := range map[string][]string{
		draft: {`"password":"abc123"`, `"post_password":0`, `"访问密码":"abc123"`, `"hidden":true`, `"isPrivate":"Yes"`, `"hide":1`,
			`"状态":"草稿"`, `"文章状态":"待审核"`, `"status":0`, `"post_status":"private"`, `"visibility":"unlisted"`, `"是否发布":"否"`, `"是否显示？":"×"`,
			`"is_published":false`, `"是否草稿":"是"`, `"draft":false,"草稿":"是"`, `"published":true,"hidden":true`, `"state":"draft"`,
			`"status":"future"`, `"expiryDate":"2001-01-01T00:00:00Z"`},
		live: {`"password":""`, `"password":false`, `"hidden":false`, `"状态":"已发布"`, `"是否发布":"是"`, `"status":1`, `"state":"Ohio"`, `"layout":"post"`,
			`"status":"future","date":"2030-01-02"`, `"published":"2020-01-02"`, `"expiryDate":"2999-01-01"`},
		refused: {`"状态":"再看看"`, `"status":7`, `"hidden":"maybe"`, `"是否发布":"待定"`},
	} {
		for _, row := range rows {
			docs, err := readAll("-", `{"title":"t","content":"c",`+row+"}", Options{})
			if err != nil {
				t.Fatal(err)
			}
			doc, got := docs[0], live
			if doc.Fault != "" {
				got = refused
			} else if doc.Form.Get("draft") == "true" {
				got = draft
			}
			if got != want || strings.Contains(fmt.Sprint(doc), "abc123") {
				t.Errorf("%s is %s, want %s and no password: %+v", row, got, want, doc)
			}
		}
	}
}

func TestAStatusMappedToItselfIsACustomField(t *testing.T) {
	docs, err := readAll("-", "title,content,status\na,b,in stock", Options{Map: map[string]string{"status": "status"}})
	if err != nil || docs[0].Fault != "" || docs[0].Form.Get("status") != "in stock" || docs[0].Form.Has("draft") {
		t.Errorf("%+v, %v", docs, err)
	}
}

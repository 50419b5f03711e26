package anqitest

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

// An exchange is one line of testdata/exchanges.jsonl, which was recorded from
// AnQiCMS 3.5.8 on MariaDB 10.11. Later lines depend on earlier ones.
type exchange struct {
	Name    string
	Request struct {
		Method, Path string
		Query        map[string]string
		ContentType  string `json:"content_type"`
		Form         map[string]any
		Headers      map[string]string
	}
	Response struct {
		Status  int
		Headers map[string]string
		Body    string
	}
}

func (e exchange) request(t *testing.T) *http.Request {
	query, form := url.Values{}, url.Values{}
	for name, value := range e.Request.Query {
		query.Set(name, value)
	}
	var parts bytes.Buffer
	writer := multipart.NewWriter(&parts)
	for name, value := range e.Request.Form {
		values, repeated := value.([]any)
		if !repeated {
			values = []any{value}
		}
		for _, v := range values {
			form.Add(name, v.(string))
			if err := writer.WriteField(name, v.(string)); err != nil {
				t.Fatal(err)
			}
		}
	}
	body, contentType := []byte(form.Encode()), e.Request.ContentType
	switch contentType {
	case "application/json":
		body, _ = json.Marshal(e.Request.Form)
	case "multipart/form-data":
		writer.Close()
		body, contentType = parts.Bytes(), writer.FormDataContentType()
	}
	req := httptest.NewRequest(e.Request.Method, e.Request.Path+"?"+query.Encode(), bytes.NewReader(body))
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("User-Agent", "recorder")
	for name, value := range e.Request.Headers {
		req.Header.Set(name, value)
	}
	if e.Name == "limiter_other_address" {
		req.RemoteAddr = "192.0.2.2:1234"
	}
	return req
}

func serve(site *Site, req *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	site.ServeHTTP(recorder, req)
	return recorder
}

// sameBody compares exactly, except that a hit has only some of the real one's fields.
func sameBody(got, want string) bool {
	var g, w struct {
		Code int
		Data map[string]any
	}
	if json.Unmarshal([]byte(got), &g) != nil || json.Unmarshal([]byte(want), &w) != nil || w.Data["title"] == nil {
		return got == want
	}
	for _, name := range []string{"id", "title", "keywords", "description", "module_id", "category_id", "images", "origin_url", "link", "status"} {
		if !reflect.DeepEqual(g.Data[name], w.Data[name]) {
			return false
		}
	}
	return g.Code == w.Code
}

func TestReplay(t *testing.T) {
	recorded, err := os.ReadFile("testdata/exchanges.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var exchanges []exchange
	for line := range bytes.Lines(recorded) {
		var e exchange
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		exchanges = append(exchanges, e)
	}

	site := New()
	// What happened to the real site between the recorded exchanges.
	before := map[string]func(){
		"not_installed":              func() { site.NotInstalled = true },
		"categories_empty":           func() { site.NotInstalled, site.Categories = false, nil },
		"categories":                 func() { site.Categories = New().Categories },
		"check_recycle_bin":          func() { site.Edit(31, func(d *Document) { d.Status = Binned }) },
		"simultaneous_a":             func() { site.NextID = 39 },
		"long_title_with_origin_url": func() { site.NextID = 87 },
		"limiter_trips": func() {
			site.Limiter = true
			for range 100 {
				serve(site, exchanges[2].request(t))
			}
		},
	}
	for i := 0; i < len(exchanges); i++ {
		e := exchanges[i]
		if prepare := before[e.Name]; prepare != nil {
			prepare()
		}
		if strings.HasPrefix(e.Name, "simultaneous") {
			replayRace(t, site, exchanges[i:i+2])
			i++
			continue
		}
		got, want := serve(site, e.request(t)), e.Response
		if got.Code != want.Status || got.Header().Get("Location") != want.Headers["Location"] || !sameBody(got.Body.String(), want.Body) {
			t.Errorf("%s:\n got %d %s\nwant %d %s", e.Name, got.Code, got.Body, want.Status, want.Body)
		}
	}
}

// replayRace lets both imports pass the duplicate check before either writes.
func replayRace(t *testing.T, site *Site, pair []exchange) {
	var checked, answered sync.WaitGroup
	checked.Add(2)
	site.BeforeWrite = func(url.Values) { checked.Done(); checked.Wait() }
	got, want := make([]string, 2), make([]string, 2)
	for i, e := range pair {
		req := e.request(t)
		answered.Go(func() { got[i], want[i] = serve(site, req).Body.String(), e.Response.Body })
	}
	answered.Wait()
	site.BeforeWrite = nil
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", pair[0].Name, got, want)
	}
}

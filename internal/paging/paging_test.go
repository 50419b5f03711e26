package paging

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A turn is one page. want is "end", the start of "error: …", or the next request's URL and then its body.
type turn struct {
	url, sent, header, body string
	number                  int
	next, while, records    string
	want                    string
}

func (c turn) play(t *testing.T) string {
	t.Helper()
	s := &Settings{Known: true, While: c.while, Records: c.records}
	for text := range strings.FieldsSeq(c.next) {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		s.Next = append(s.Next, rule)
	}
	header := http.Header{}
	if name, value, ok := strings.Cut(c.header, ": "); ok {
		header.Set(name, value)
	}
	u, _ := url.Parse(cmp.Or(c.url, "/l"))
	p := &Page{Request: Request{URL: u, Body: c.sent}, Number: max(c.number, 1)}
	r, err := s.Read(p, Reply(200, header, []byte(c.body), gjson.Valid(c.body)))
	switch {
	case err != nil:
		return "error: " + err.Error()
	case r.Left:
		return "left"
	case r.Next == nil:
		return "end"
	case r.Next.Link != "":
		return r.Next.Link
	}
	for _, change := range r.Next.Changes {
		if err := p.Apply(change); err != nil {
			return "error: " + err.Error()
		}
	}
	if c.next == "" && c.header == "" && !MayBeListing([]byte(c.body)) {
		t.Error("the quick look misses it")
	}
	return strings.TrimSpace(p.URL.String() + " " + p.Body)
}

func playAll(t *testing.T, turns map[string]turn) {
	t.Helper()
	for name, c := range turns {
		t.Run(name, func(t *testing.T) {
			wantedError, isError := strings.CutPrefix(c.want, "error: ")
			if got := c.play(t); got != c.want && (!isError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, wantedError)) {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestKnownForms(t *testing.T) {
	const query = `{"query":"query($c: String) { a(after: $c) { nodes { id } } }"}`
	playAll(t, map[string]turn{
		"a link":                      {header: `Link: </l?page=2>; rel="next"`, body: `[1]`, want: "/l?page=2"},
		"an empty page counts on":     {url: "/l?page=4", header: `Link: </l?page=5>; rel="next"`, body: `[]`, want: "end"},
		"an empty page with a cursor": {url: "/l?c=ab", header: `Link: </l?c=cd>; rel="next"`, body: `[]`, want: "/l?c=cd"},
		"Sentry's end":                {header: `Link: </l?c=cd>; rel="next"; results="false"`, body: `[1]`, want: "end"},
		"OData":                       {body: `{"value":[],"@odata.nextLink":"https://a.test/l?$skiptoken=x"}`, want: "https://a.test/l?$skiptoken=x"},
		"Django's end":                {body: `{"count":30,"next":null,"previous":"/l","results":[1]}`, want: "end"},
		"Meta's end":                  {body: `{"data":[1],"paging":{"cursors":{"before":"a","after":"b"}}}`, want: "end"},
		"JSON:API":                    {body: `{"data":[1],"links":{"next":{"href":"/l?page[n]=2"}}}`, want: "/l?page[n]=2"},
		"Zendesk's end":               {body: `{"tickets":[1],"meta":{"has_more":false},"links":{"next":"/l?after=x"}}`, want: "end"},
		"Slack":                       {url: "/l?cursor=a&x=%2F", body: `{"ok":true,"members":[],"response_metadata":{"next_cursor":"b+="}}`, want: "/l?cursor=b%2B%3D&x=%2F"},
		"Slack by form":               {sent: "limit=1", body: `{"members":[1],"response_metadata":{"next_cursor":"b"}}`, want: "/l limit=1&cursor=b"},
		"Stripe":                      {body: `{"object":"list","data":[{"id":"a"},{"id":"b"}],"has_more":true}`, want: "/l?starting_after=b"},
		"Stripe backwards":            {url: "/l?ending_before=z", body: `{"data":[{"id":"a"},{"id":"b"}],"has_more":true}`, want: "/l?ending_before=a"},
		"Stripe's search":             {body: `{"object":"search_result","data":[{"id":"a"}],"has_more":true,"next_page":"p"}`, want: "/l?page=p"},
		"OpenAI":                      {body: `{"object":"list","data":[{"id":"a"}],"last_id":"a","has_more":true}`, want: "/l?after=a"},
		"Google":                      {body: `{"nextPageToken":"t"}`, want: "/l?pageToken=t"},
		"Notion":                      {sent: `{"page_size": 1}`, body: `{"results":[1],"has_more":true,"next_cursor":"c"}`, want: `/l {"page_size": 1,"start_cursor":"c"}`},
		"HubSpot":                     {body: `{"results":[1],"paging":{"next":{"after":"7","link":"x"}}}`, want: "/l?after=7"},
		"a long number":               {body: `{"ids":[1],"next_cursor":1374004777531007833}`, want: "/l?cursor=1374004777531007833"},
		"a cursor of zero":            {body: `{"ids":[1],"next_cursor":0}`, want: "end"},
		"Jira, with a short page":     {url: "/l?maxResults=9", body: `{"startAt":0,"total":3,"issues":[1,2]}`, want: "/l?maxResults=9&startAt=2"},
		"Jira's end":                  {url: "/l?startAt=2", number: 2, body: `{"startAt":2,"total":3,"issues":[3]}`, want: "end"},
		"Jira by POST":                {sent: `{"jql":""}`, body: `{"startAt":0,"total":3,"issues":[1]}`, want: `/l {"jql":"","startAt":1}`},
		"numbered":                    {body: `{"page":1,"total_pages":2,"results":[1]}`, want: "/l?page=2"},
		"numbered, the last":          {url: "/l?page=2", body: `{"page":2,"total_pages":2,"results":[1]}`, want: "end"},
		"GraphQL": {sent: query, body: `{"data":{"a":{"nodes":[1],"pageInfo":{"hasNextPage":true,"endCursor":"e"}}}}`,
			want: "/l " + strings.TrimSuffix(query, "}") + `,"variables":{"c":"e"}}`},
		"GraphQL's end":       {sent: query, body: `{"data":{"a":{"totalCount":9,"nodes":[1],"pageInfo":{"hasNextPage":false,"endCursor":"e"}}}}`, want: "end"},
		"GraphQL, no way on":  {sent: `{"query":"{a}"}`, body: `{"data":{"a":{"nodes":[1],"pageInfo":{"hasNextPage":true,"endCursor":"e"}}}}`, want: "error: $endCursor"},
		"GraphQL, inner list": {sent: query, body: `{"data":{"a":{"nodes":[{"b":{"pageInfo":{"hasNextPage":true}}}]}}}`, want: "left"},
		"an unknown cursor":   {body: `{"things":[1],"nextMarker":"m"}`, want: "error: --next 'query.nextMarker={body.nextMarker}'"},
		"an unknown URL":      {body: `{"things":[1],"info":{"next":"/l?p=2"}}`, want: "error: --next 'url={body.info.next}'"},
		"only a total":        {header: "X-Total-Count: 40", body: `[1]`, want: "error: --next 'query.page+=1'"},
		"all of the total":    {body: `{"total":2,"items":[1,2]}`, want: "end"},
		"one order":           {body: `{"id":1,"total":99,"items":[1]}`, want: "end"},
		"not JSON":            {body: `a,b`, want: "end"},
		"a slip in --records": {records: "body.item", body: `{"items":[1]}`, want: "error: try body.items"},
	})
}

func TestNoListingIsCutShortInSilence(t *testing.T) {
	const back = `{"query":"query($b: String) { a(last: 1, before: $b) { nodes { id } pageInfo { hasPreviousPage startCursor } } }"}`
	playAll(t, map[string]turn{
		"Kubernetes":      {body: `{"metadata":{"continue":"c"},"items":[1]}`, want: "/l?continue=c"},
		"Reddit":          {body: `{"kind":"Listing","data":{"after":"t3","children":[1]}}`, want: "/l?after=t3"},
		"Reddit's end":    {body: `{"kind":"Listing","data":{"after":null,"children":[1]}}`, want: "end"},
		"FHIR":            {body: `{"link":[{"relation":"self","url":"/l"},{"relation":"next","url":"/l?p=2"}],"entry":[1]}`, want: "/l?p=2"},
		"a list of links": {body: `{"items":[1],"links":[{"rel":"next","href":"/l?p=2"}]}`, want: "/l?p=2"},
		"Hydra":           {body: `{"hydra:member":[1],"hydra:view":{"hydra:next":"/l?p=2"}}`, want: "/l?p=2"},
		"GraphQL backwards": {sent: back, body: `{"data":{"a":{"nodes":[1],"pageInfo":{"hasPreviousPage":true,"startCursor":"s"}}}}`,
			want: "/l " + strings.TrimSuffix(back, "}") + `,"variables":{"b":"s"}}`},
		"GraphQL, only a cursor": {sent: `{"query":"{a}"}`, body: `{"data":{"a":{"nodes":[1],"pageInfo":{"endCursor":"e"}}}}`, want: "error: hasNextPage endCursor"},
		"Solr":                   {body: `{"response":{"numFound":9,"start":0,"docs":[1]}}`, want: "error: 'query.start+={body.response.docs.#}'"},
		"Elasticsearch":          {body: `{"hits":{"total":{"value":9},"hits":[1]}}`, want: "error: body.hits.total shows"},
		"a total in a heading":   {url: "/l?pagination[page]=1", body: `{"data":[1],"meta":{"pagination":{"total":9}}}`, want: "error: 'query.pagination[page]+=1'"},
		"a heading in a list":    {body: `[{"total":9},[1]]`, want: "error: body.0.total shows"},
		"a count of pages":       {url: "/l?per_page=1", body: `{"hits":[1],"page":0,"nbPages":2}`, want: "error: 'query.page+=1'"},
		"a range":                {header: "Content-Range: 0-0/9", body: `[1]`, want: "error: Content-Range shows"},
		"the whole range":        {header: "Content-Range: 0-0/1", body: `[1]`, want: "end"},
		"a page's number":        {url: "/l?_page=1", body: `{"next":2,"data":[1]}`, want: "error: 'query._page+=1'"},
		"an echoed filter":       {url: "/l?after=2020", body: `{"after":"2020","data":[1]}`, want: "end"},
		"cut off":                {header: "Content-Type: application/json", body: `[{"a":`, want: "error: cut off"},
		"JSON Lines":             {header: "Content-Type: application/json", body: "{}\n{}", want: "end"},
		"XML":                    {body: `<R><IsTruncated>true</IsTruncated></R>`, want: "error: XML"},
		"the end in XML":         {body: `<R><IsTruncated>false</IsTruncated><NextMarker></NextMarker></R>`, want: "end"},
	})
}

func TestReplyInPlaceOfAPage(t *testing.T) {
	s := &Settings{Known: true}
	read := func(p *Page, body string) (Reading, error) {
		p.URL = &url.URL{Path: "/l"}
		return s.Read(p, Reply(200, http.Header{}, []byte(body), gjson.Valid(body)))
	}
	first, _ := read(&Page{Number: 1}, `{"kind":"list","data":[1],"next_cursor":"c"}`)
	for body, isPage := range map[string]bool{
		`<html>Back soon</html>`: false, ``: false, `{"data":[2,`: false, `{"message":"Backend timeout"}`: false,
		`{"data":[2]}`: true, `{"data":null}`: true, `{"kind":"list"}`: true, `{}`: true,
	} {
		if _, err := read(&Page{Number: 2, Came: *first.Next}, body); (err == nil) != isPage {
			t.Errorf("%q: got error %v", body, err)
		}
	}
}

func TestRules(t *testing.T) {
	const cursor = "query.c={body.c}"
	playAll(t, map[string]turn{
		"a cursor":                    {next: cursor, body: `{"c":"a&b","x":[1]}`, want: "/l?c=a%26b"},
		"two values":                  {next: "query.t={body.-1.t} query.id={body.-1.id}", body: `[{"t":1,"id":2}]`, want: "/l?t=1&id=2"},
		"a list keeps its type":       {next: "json.after={body.hits.-1.sort}", sent: "{}", body: `{"hits":[{"sort":[1,"a"]}]}`, want: `/l {"after":[1,"a"]}`},
		"text stays text":             {next: "url=/l?c={body.c}", body: `{"c":"a&b#"}`, want: "/l?c=a%26b%23"},
		"from a header":               {next: "query.c={headers.x-next}", header: "X-Next: a", body: `a,b`, want: "/l?c=a"},
		"no body to change":           {next: "json.c={body.c}", body: `{"c":"a"}`, want: "error: needs a row with a JSON body"},
		"a missing cursor":            {next: cursor, number: 2, body: `{"x":[1]}`, want: "end"},
		"the only page":               {next: cursor, body: `{"x":[1]}`, want: "end"},
		"a slip":                      {next: cursor, body: `{"x":[1],"cursor":"a"}`, want: `error: try one of ["body.x" "body.cursor"]`},
		"more, but no cursor":         {next: cursor, number: 2, body: `{"x":[1],"has_more":true,"c":""}`, want: "error: body.has_more says"},
		"a false --while":             {next: cursor, while: "body.on", body: `{"c":"a","on":false}`, want: "end"},
		"a slip in --while":           {next: cursor, while: "body.onn", body: `{"c":"a","on":true}`, want: "error: --while body.onn matches nothing"},
		"no records":                  {next: cursor, records: "body.x", body: `{"c":"a","x":[]}`, want: "end"},
		"no records, but more":        {next: cursor, records: "body.x", while: "body.on", body: `{"c":"a","x":[],"on":true}`, want: "/l?c=a"},
		"pages count from 1":          {next: "query.page+=1", body: `[1]`, want: "/l?page=2"},
		"or from what the reply says": {next: "query.page+=1", body: `{"page":0,"x":[1]}`, want: "/l?page=1"},
		"offsets from 0":              {next: "query.at+=50", body: `[1]`, want: "/l?at=50"},
		"SCIM's empty page":           {next: "query.startIndex+={body.Resources.#}", body: `{"schemas":["s"],"Resources":[]}`, want: "end"},
		"an empty numbered page":      {next: "query.page+=1", body: `{"items":[]}`, want: "end"},
	})
}

func TestBadRules(t *testing.T) {
	for _, text := range []string{"", "cursor={body.c}", "query.c=body.c", "query.c+=0", "url+=1", "header.a b={body.c}"} {
		if _, err := ParseRule(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestSinceFindsTheHighest(t *testing.T) {
	since, _ := ParseSince("query.$filter=at gt {at}")
	for records, want := range map[string]string{
		`[{"at":9},{"at":10},{"at":null},{}]`:                                   "10",
		`[{"at":12345678901234567891},{"at":12345678901234567890}]`:             "12345678901234567891",
		`[{"at":"999.5"},{"at":"1000.25"}]`:                                     "1000.25",
		`[{"at":"2026-01-01T09:00:00+08:00"},{"at":"2026-01-01T02:00:00.5Z"}]`:  "2026-01-01T02:00:00.5Z",
		`[{"at":"2026-01-01T09:00:00.000+0800"},{"at":"2026-01-01T02:00:00Z"}]`: "2026-01-01T02:00:00Z",
	} {
		mark, err := since.Advance("another\n99", gjson.Parse(records).Array())
		req := &Request{URL: &url.URL{}}
		if err = cmp.Or(err, since.Apply(req, mark)); err != nil || req.URL.Query().Get("$filter") != "at gt "+want {
			t.Errorf("%s: asked %s, with error %v", records, req.URL, err)
		}
	}
}

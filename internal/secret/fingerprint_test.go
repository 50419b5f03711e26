package secret

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// request builds one from lines, each a header or else the URL.
func request(t testing.TB, text string) *http.Request {
	t.Helper()
	req := &http.Request{Header: http.Header{}, URL: &url.URL{}}
	for line := range strings.SplitSeq(text, "\n") {
		var err error
		if name, value, ok := strings.Cut(line, ": "); ok {
			req.Header.Add(name, value)
		} else if req.URL, err = url.Parse(line); err != nil {
			t.Fatal(err)
		}
	}
	return req
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		is    func(string) bool
		want  bool
		names string
	}{
		{IsHeader, true, `Authorization authorization Proxy-Authorization Cookie X-Api-Key Api-Key apikey X-Goog-Api-Key PRIVATE-TOKEN
			X-Auth-Token X-Shopify-Access-Token Ocp-Apim-Subscription-Key X-RapidAPI-Key X-Acme-Key X-Figma-Token X-Csrf-Token
			X-Amz-Security-Token X-Signature Token X-Client-Secret X-Client-Token X-Auth X-Vault-Token`},
		{IsHeader, false, `Accept Content-Type Idempotency-Key X-Idempotency-Key X-Idempotency-Token X-Request-Id X-Page-Token
			Sec-WebSocket-Key X-Ms-Documentdb-Partitionkey Anthropic-Version X-Ratelimit-Remaining-Tokens Author If-Match`},
		{IsParam, true, `token key api_key apiKey apikey hapikey access_token client_secret password sig X-Amz-Signature
			X-Amz-Credential AWSAccessKeyId oauth_token auth appid subscription-key`},
		{IsParam, false, `q id page page_token pageToken next_token NextToken nextPageToken continuation-token $skiptoken syncToken
			ClientToken cursor keyword sort_key project_key idempotency_key author design max_tokens`},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if c.is(name) != c.want {
				t.Errorf("%s: got %v", name, !c.want)
			}
		}
	}
}

func TestFingerprint(t *testing.T) {
	// The requests of a group share a credential, and no two groups do.
	groups := [][]string{
		{
			"", "Accept: */*", "?q=1&page_token=2", "Idempotency-Key: 1", "Proxy-Authorization: Basic c2Vzc2lvbjE=", "X-Csrf-Token: 1",
			"X-Request-Id: 1", "Cookie: _ga=1; __cf_bm=2; csrftoken=3", "Authorization: ", "?token=", "?sv=1&sig=2",
			"?key=PROJ-1", "?token=0xa0b86991c6218b36c1", "X-Device-Token: 1", "?license_key=1", "/a/0123456789abcdef0123", "Stripe-Account: 1",
			"?token=eyJh.eyJzdWIiOjF9.c2ln", "/api/webhooks/123456789012345678/" + strings.Repeat("x", 68),
		},
		{
			"Authorization: Bearer A", "Authorization: token A", "Authorization: A", "X-Api-Key: A", "?access_token=A", "?api_key=%41",
			"Authorization: Bearer A\nCookie: session=1", "Authorization: Bearer A\nX-Signature: 1\n?key=row1&pageToken=2",
			"Authorization: Bearer A\nX-Api-Key: A",
		},
		{"Authorization: Bearer B", "X-Figma-Token: B"},
		{"Authorization: Bearer B\nStripe-Account: acct_1"},
		{"Authorization: Bearer B\nStripe-Account: acct_2"},
		{"Authorization: Bearer xoxb-1-0123456789", "?token=xoxb-1-0123456789&key=1", "X-Slack-Token: xoxb-1-0123456789"},
		{"/bot123456:AAAAAAAAAAAAAAAAAAAAAA/getMe", "/file/bot123456%3AAAAAAAAAAAAAAAAAAAAAAA/a?key=1"},
		{"/bot654321:AAAAAAAAAAAAAAAAAAAAAA/getMe"},
		{"/services/T01/B01/AAAAAAAAAAAAAAAAAAAAAAAA"},
		{"Authorization: Bearer A:1"},
		{"Authorization: Bearer A:2"},
		{"Authorization: Bearer A\nX-Api-Key: B", "?api_key=B&access_token=A"},
		{"http://user:pw@h", "Authorization: Basic dXNlcjpwdw==", "http://user:pw@h\nAuthorization: Basic dXNlcjpwdw=="},
		{"http://user:other@h"},
		{"Cookie: sessionid=s1; _ga=1", "Cookie: _ga=2; sessionid=s1"},
		{"Cookie: PHPSESSID=s2"},
		{
			"Authorization: AWS4-HMAC-SHA256 Credential=AKID1/20260101/us-east-1/s3/aws4_request, SignedHeaders=host;x-amz-date, Signature=1",
			"Authorization: AWS4-HMAC-SHA256 Credential=AKID1/20260102/us-east-1/s3/aws4_request,SignedHeaders=host,Signature=2\nX-Amz-Security-Token: t",
			"?X-Amz-Credential=AKID1%2F20260103%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Signature=3&X-Amz-Date=4",
			"Authorization: AWS AKID1:c2ln", "?AWSAccessKeyId=AKID1&Signature=5&Expires=6",
			"Authorization: bce-auth-v1/AKID1/2026-01-01T00:00:00Z/1800/host/7",
			`Authorization: Hawk id="AKID1", ts="1", nonce="2", mac="3"`,
			`Authorization: Digest username="AKID1", nonce="1", uri="/a?id=1&id=2,id=3", response="2"`,
			`Authorization: Signature keyId="AKID1",algorithm="hmac-sha256",signature="1"`,
			"Authorization: q-sign-algorithm=sha1&q-ak=AKID1&q-sign-time=1;2&q-signature=3",
		},
		{"Authorization: AWS4-HMAC-SHA256 Credential=AKID2/20260101/us-east-1/s3/aws4_request, Signature=1"},
		{
			`Authorization: OAuth oauth_consumer_key="app", oauth_nonce="1", oauth_signature="2", oauth_token="u1"`,
			`Authorization: OAuth oauth_token="u1",oauth_nonce="3",oauth_consumer_key="app",oauth_signature="4"`,
			"?oauth_consumer_key=app&oauth_token=u1&oauth_nonce=5&oauth_signature=6",
		},
		{`Authorization: OAuth oauth_consumer_key="app", oauth_nonce="1", oauth_signature="2", oauth_token="u2"`},
	}
	seen := map[string]string{}
	for i, group := range groups {
		want := Fingerprint(request(t, group[0]))
		if other, taken := seen[want]; taken || (i > 0) != regexp.MustCompile(`^[0-9a-f]{12}$`).MatchString(want) {
			t.Errorf("%q has fingerprint %q (so has %q)", group[0], want, other)
		}
		seen[want] = group[0]
		for _, text := range group {
			if got := Fingerprint(request(t, text)); got != want {
				t.Errorf("%q and %q are told apart", text, group[0])
			}
		}
	}
}

func TestDeclaredNameSettlesADoubt(t *testing.T) {
	want := Fingerprint(request(t, "Authorization: Bearer A"))
	for _, text := range []string{"X-Acme-Key: A\nX-Tenant: 1", "?key=A&token=1"} {
		req := request(t, text).WithContext(Declare(Declare(t.Context(), "key"), "X-Acme-Key", "X-Tenant"))
		if got := Fingerprint(req); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestFingerprintAllocatesOnlyItsResult(t *testing.T) {
	for text, want := range map[string]float64{"Accept: */*\nX-Request-Id: 1\n?q=1&page=2": 0, "Authorization: Bearer A": 1} {
		req := request(t, text)
		if got := testing.AllocsPerRun(100, func() { Fingerprint(req) }); got > want {
			t.Errorf("%q: %v allocations", text, got)
		}
	}
}

func FuzzFingerprint(f *testing.F) {
	f.Add(`OAuth oauth_token="a", id=b`, "sid=1", "key=%zz&a_token=1&b_token=2&c_token=3&d_token=4&e_token=5&f_token=6&g_token=7")
	f.Fuzz(func(t *testing.T, authorization, cookie, query string) {
		req := &http.Request{Header: http.Header{"Authorization": {authorization}, "Cookie": {cookie}}, URL: &url.URL{RawQuery: query}}
		if a, b := Fingerprint(req), Fingerprint(req); a != b {
			t.Errorf("got %q, then %q", a, b)
		}
	})
}

func BenchmarkFingerprint(b *testing.B) {
	for name, text := range map[string]string{
		"bare": "", "no credential": "Accept: */*\nUser-Agent: x", "query": "?q=1&page=2&per_page=100",
		"bearer": "Accept: */*\nAuthorization: Bearer " + strings.Repeat("k", 40),
	} {
		b.Run(name, func(b *testing.B) {
			req := request(b, text)
			b.ReportAllocs()
			for b.Loop() {
				Fingerprint(req)
			}
		})
	}
}

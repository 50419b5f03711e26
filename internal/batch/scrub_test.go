package batch

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestScrubberFindsEachKindOfCredential(t *testing.T) {
	req := &http.Request{URL: mustURL(t, "https://a.test/?api_key=query%2Bsecret&key=some:record:name&token=ethereum"), Header: http.Header{
		"X-Api-Key": {"header/secret"}, "Cookie": {"lang=en-GB-oxendict; sid=cookie-secret-0123456789"}, "X-Tenant": {"tenant-name"},
	}}
	req.SetBasicAuth("ada.lovelace", "basic-secret")
	var s scrubber
	s.addRequest(req)
	s.addBody(mustRow(t, `{"url":"http://a.test","json":{"api_key":"body-secret"}}`))

	for _, echo := range []string{"query+secret", "query%2Bsecret", "header/secret", `header\/secret`, "cookie-secret-0123456789",
		"basic-secret", strings.TrimPrefix(req.Header.Get("Authorization"), "Basic "), "body-secret"} {
		if got := s.text("<" + echo + ">"); got != "<"+redacted+">" {
			t.Errorf("%s became %s", echo, got)
		}
	}
	const data = "some:record:name ethereum en-GB-oxendict tenant-name ada.lovelace"
	if got := s.text(data); got != data {
		t.Errorf("data was changed to %s", got)
	}
}

func FuzzScrubbedReader(f *testing.F) {
	f.Add("a SECRET-1 b SECRET-1-and-more SECRET-")
	f.Add("SECRET-1SECRET-1")
	f.Fuzz(func(t *testing.T, text string) {
		var s scrubber
		s.add("SECRET-1")
		s.add("SECRET-1-and-more")
		for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := io.ReadAll(s.reader(src)); err != nil || string(got) != s.text(text) {
				t.Errorf("got %q, %v; want %q", got, err, s.text(text))
			}
		}
	})
}

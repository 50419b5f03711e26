package secret

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestScrubberFindsEachKindOfCredential(t *testing.T) {
	req := request(t, "https://a.test/bot123456:telegram-secret-0123456789/x?api_key=query%2Bsecret&key=some:record:name&t=xoxb-1-slack-secret\n"+
		"X-Api-Key: header/secret\nCookie: lang=en-GB-oxendict; sid=cookie-secret-0123456789\nX-Tenant: tenant-name\nX-Shop-Key: declared-secret")
	req.SetBasicAuth("ada.lovelace", "basic-secret")
	var s Scrubber
	s.AddRequest(req.WithContext(Declare(t.Context(), "x-shop-key", "X-Tenant")))

	for _, echo := range []string{"query+secret", "query%2Bsecret", "query%2bsecret", `query\u002Bsecret`, "header/secret", `header\/secret`,
		"cookie-secret-0123456789", "basic-secret", strings.TrimPrefix(req.Header.Get("Authorization"), "Basic "), "declared-secret",
		"123456:telegram-secret-0123456789", "123456%3Atelegram-secret-0123456789", "xoxb-1-slack-secret"} {
		if got := s.Text("<" + echo + ">"); got != "<"+Redacted+">" {
			t.Errorf("%s became %s", echo, got)
		}
	}
	const data = "some:record:name en-GB-oxendict tenant-name ada.lovelace"
	if got := s.Text(data); got != data {
		t.Errorf("data was changed to %s", got)
	}
}

func jsonScrubber() *Scrubber {
	var s Scrubber
	for _, value := range []string{"12345678", "nSECRET-1", "nSECRET-1-and-more", `pass"word\`} {
		s.Add(value)
	}
	return &s
}

func TestScrubbedJSONStaysJSON(t *testing.T) {
	for body, want := range map[string]string{
		`{"a":12345678,"b":"x12345678"}`:       `{"a":"[redacted]","b":"x[redacted]"}`,
		`[912345678,123456789,0.12345678]`:     `[912345678,123456789,0.12345678]`,
		`["\"",12345678,"\nSECRET-1"]`:         `["\"","[redacted]","\nSECRET-1"]`,
		`{"nSECRET-1-and-more":"\\nSECRET-1"}`: `{"[redacted]":"\\[redacted]"}`,
		`["pass\"word\\"]`:                     `["[redacted]"]`,
	} {
		if got := jsonScrubber().Body([]byte(body), true); string(got) != want {
			t.Errorf("%s became %s, want %s", body, got, want)
		}
	}
}

func FuzzScrubbedReader(f *testing.F) {
	f.Add("a nSECRET-1 b nSECRET-1-and-more nSECRET-")
	f.Add(`[12345678,123456789,"\u12345678"]`)
	f.Fuzz(func(t *testing.T, text string) {
		s, isJSON := jsonScrubber(), json.Valid([]byte(text))
		want := s.Body([]byte(text), isJSON)
		if isJSON && !json.Valid(want) || !isJSON && s.Holds(string(want)) {
			t.Errorf("got %q", want)
		}
		if got, err := io.ReadAll(s.Reader(iotest.OneByteReader(strings.NewReader(text)), isJSON)); err != nil || string(got) != string(want) {
			t.Errorf("a byte at a time: got %q, %v; want %q", got, err, want)
		}
	})
}

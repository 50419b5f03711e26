package secret

import (
	"strings"
	"testing"
)

func TestKindOf(t *testing.T) {
	for want, cases := range map[Kind][]string{
		Certain: {
			"header Authorization x", "header X-Vault-Token x", "header Cookie a=b", "header X-Access bearer abc",
			"header X-Access Token 9944b09199c62bcf9418", "header X-Access Basic dXNlcjpTRUNSRVQxMg==", "query api_key x", "field client_secret x",
		},
		Token: {"query t xoxb-1-0123456789", "query key AIzaSyA1234567890abcd", "query sig x", "field token xoxb-1-0123456789", "path x glpat-01234567890123456789"},
		Doubtful: {
			"header X-Device-Token x", "query key PROJ-1", "query session_id x", "query license_key x", "query sign aries", "field token x",
			"field password x", "nested api_key x", "path v1 bot0123456789abcdef", "path hooks 123e4567-e89b-12d3-a456-426614174000",
		},
		Data: {
			"header X-Access Basic plan", "header X-Access Token", "query page_token x", "query q sk-is-the-code-of-slovakia-in-iso", "field text xoxb-1-0123456789",
			"path orders 123e4567-e89b-12d3-a456-426614174000", "path blog my-first-post-of-2024", "path x 1234567890123456789",
			"path x getAccountInformation", "path img 0123456789abcdef.png",
		},
	} {
		for _, c := range cases {
			words := strings.SplitN(c, " ", 3)
			if got := KindOf(Place(words[0]), words[1], words[2]); got != want {
				t.Errorf("%s: got kind %d, want %d", c, got, want)
			}
		}
	}
}

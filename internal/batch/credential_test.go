package batch

import "testing"

func TestACredentialIsKnownByItsValueUnderAnyName(t *testing.T) {
	for value, want := range map[string]bool{
		"bearer abc": true, "Token 9944b09199c62bcf9418": true, "Basic dXNlcjpTRUNSRVQxMg==": true,
		"Basic plan": false, "Token": false, "7": false,
	} {
		if got := isCredentialHeader("X-Access", value); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
}

package config

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestMistakesInSigningIn(t *testing.T) {
	const client = `token_url = "https://login.example.test/token", client_id = "app"`
	for line, want := range map[string]string{
		`oauth2 = { client_id = "app" }`:                                     "needs a token_url",
		`oauth2 = "SECRET"`:                                                  "expected table",
		`oauth2 = { ` + client + `, client_secret = SECRET }`:                "not valid TOML",
		`oauth2 = { ` + client + `, scope = "read" }`:                        "did you mean scopes?",
		`oauth2 = { ` + client + `, client_secret = "${UNSET}" }`:            "UNSET is not set",
		`oauth2 = { token_url = "login.example.test", client_id = "app" }`:   "token_url needs a scheme",
		`client_secret = "SECRET"`:                                           "belongs in oauth2",
		"token_command = \"true\"\nheaders = { authorization = \"SECRET\" }": "keep one",
	} {
		c, err := parse("[api.crm]\nurl = \"https://crm.example.test\"\n"+line, func(string) string { return "" })
		if err == nil {
			_, err = c.Authorize(httptest.NewRequestWithContext(t.Context(), "GET", "https://crm.example.test/leads", nil))
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

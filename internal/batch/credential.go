package batch

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/heed/heed/internal/secret"
)

func isCredentialHeader(name, value string) bool {
	scheme, token, _ := strings.Cut(value, " ")
	labelled := (scheme == "Basic" || scheme == "Token") && randomLooking.MatchString(strings.TrimRight(token, "="))
	return secret.IsHeader(name) || strings.EqualFold(scheme, "Bearer") && token != "" || labelled
}

var randomLooking = regexp.MustCompile(`^[\w-]{16,}$`)

// isCredentialParam is stricter than [secret.IsParam] about "key", which as
// often names a record: to take that for a credential would make two rows one.
func isCredentialParam(name, value string) bool {
	return secret.IsParam(name) && (name != "key" || randomLooking.MatchString(value))
}

// isCredentialField reports whether a body's field authenticates the request.
// The list is short, because a "password" or a "token" there is usually the data.
func isCredentialField(name string) bool {
	switch name {
	case "access_token", "accessToken", "api_key", "apiKey", "apikey", "api_token", "auth_token", "client_secret":
		return true
	}
	return false
}

// credentialIn returns the name of a header that carries a credential, or "".
func credentialIn(header http.Header) string {
	for name, values := range header {
		if isCredentialHeader(name, values[0]) {
			return name
		}
	}
	return ""
}

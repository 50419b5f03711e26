package batch

import (
	"net/http"
	"regexp"

	"github.com/heed/heed/internal/secret"
)

// isCredentialHeader reports whether a header may be a credential, and so belongs to one origin.
func isCredentialHeader(name, value string) bool {
	return secret.KindOf(secret.Header, name, value) != secret.Data
}

var randomLooking = regexp.MustCompile(`^[\w-]{16,}$`)

// isCredentialParam is stricter than [secret.IsParam] about "key", which as
// often names a record.
func isCredentialParam(name, value string) bool {
	return secret.IsParam(name) && (name != "key" || randomLooking.MatchString(value))
}

// fields returns r's body if that is JSON or a form.
func (r *row) fields() string {
	if r.withParsedBody().bodyType == "" {
		return ""
	}
	return r.body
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

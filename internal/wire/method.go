package wire

import "net/http"

// Reads reports whether a method only asks for something.
func Reads(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return true
	}
	return false
}

// Idempotent reports whether sending a request twice has the effect of sending it once (RFC 9110, section 9.2).
func Idempotent(method string) bool {
	return Reads(method) || method == http.MethodPut || method == http.MethodDelete
}

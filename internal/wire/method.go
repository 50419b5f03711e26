package wire

import "net/http"

// methods are those that HTTP lets a client send again (RFC 9110, section 9.2), and whether each only reads.
var methods = map[string]bool{
	"": true, http.MethodGet: true, http.MethodHead: true, http.MethodOptions: true, http.MethodTrace: true, "QUERY": true,
	http.MethodPut: false, http.MethodDelete: false,
}

// Reads reports whether a method only asks for something.
func Reads(method string) bool { return methods[method] }

// Idempotent reports whether sending a request twice has the effect of sending it once.
func Idempotent(method string) bool {
	_, listed := methods[method]
	return listed
}

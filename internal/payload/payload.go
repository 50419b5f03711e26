// Package payload reads what a request's JSON body says about the request: that
// it calls a language model and at what cost, or that it changes nothing.
package payload

import (
	"strings"

	"github.com/tidwall/gjson"
)

// A Payload is what is known of a request from its body. The zero value knows nothing.
type Payload struct {
	// Model is empty unless the request is shaped like a call to a language model.
	Model string
	// Input is an estimate of that call's tokens, and Output the most that it allows in reply.
	Input, Output float64
	// ChangesNothing marks a POST that only asks: a completion, an embedding, a GraphQL query.
	ChangesNothing bool
}

// Read reads the JSON body of a request for path. If whole is false, body is only its start.
func Read(path string, body []byte, whole bool) Payload {
	var p Payload
	if object := gjson.ParseBytes(body); object.IsObject() {
		p = readModelCall(path, object)
		p.ChangesNothing = whole && (p.ChangesNothing || isGraphQLQuery(object))
	}
	p.ChangesNothing = p.ChangesNothing || strings.Contains(path, "/audio/") && speechPath.MatchString(path)
	return p
}

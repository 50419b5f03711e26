package secret

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// A Kind says how sure it is that a value is a credential. Each use settles a
// doubt in the direction that is safe for it:
//
//	           Logs    Scope   A row's identity  Results
//	Doubtful   hidden  shared  content           hidden only on evidence
//	Token      hidden  own     content           hidden
//	Certain    hidden  own     left out          hidden
type Kind int

// The kinds, from the least sure.
const (
	Data     Kind = iota
	Doubtful      // only named or shaped like a credential
	Token         // in a doubtful place, with the shape of a known token or signature
	Certain       // its place says so, or the user did
)

// InDoubt reports whether a value of this kind may be a credential, or data, or both.
func (k Kind) InDoubt() bool { return k == Doubtful || k == Token }

// A Place is the part of a request in which a value stands.
type Place string

// The places.
const (
	Header  Place = "header"
	Query   Place = "query"
	Field   Place = "field"  // of a form, or at the top of a JSON body
	Nested  Place = "nested" // deeper in a JSON body
	Segment Place = "path"   // its name is the segment before it
)

// KindOf judges a value by its place, its name and its shape.
func KindOf(place Place, name, value string) Kind {
	if place == Segment {
		return segmentKind(name, value)
	}
	var r rank
	if place == Header {
		r = headerRank(name)
	} else {
		r = paramRank(name)
	}
	switch inBody := place == Field || place == Nested; {
	case place == Header && (r != public && r != likely || vendorHeaders[name] || hasScheme(value)),
		place == Query && r >= certain,
		place == Field && slices.Contains(credentialFields, name):
		return Certain
	case inBody && r == public:
		return Data
	case shapeOf(value) != nil, place == Query && r == volatile && name != "sign" && name != "signature":
		return Token
	case r == public:
		return Data
	}
	return Doubtful
}

// credentialFields authenticate a request from its body. The list is short,
// because a "password" or a "token" there is often the data.
var credentialFields = []string{"access_token", "accessToken", "api_key", "apiKey", "apikey", "api_token", "auth_token", "client_secret"}

var schemeToken = regexp.MustCompile(`^[\w-]{16,}=*$`)

// hasScheme reports whether a header's value reads like that of Authorization.
func hasScheme(value string) bool {
	scheme, token, _ := strings.Cut(value, " ")
	return strings.EqualFold(scheme, "Bearer") && token != "" || (scheme == "Basic" || scheme == "Token") && schemeToken.MatchString(token)
}

// segmentKind takes what follows a plural, as in /orders/ID, for a record's id.
func segmentKind(before, segment string) Kind {
	switch {
	case shapeOf(segment) != nil:
		return Token
	case !LooksRandom(segment), fileName.MatchString(segment),
		isWord(strings.ToLower(before)) && strings.HasSuffix(before, "s") && !endsInAny(before, []string{"hooks", "bots", "services"}):
		return Data
	}
	return Doubtful
}

var (
	fileName = regexp.MustCompile(`\.[a-z][a-z0-9]{1,4}$`)
	uuid     = regexp.MustCompile(`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)
)

// LooksRandom reports whether text seems made by a machine, unlike a number, a word or a slug.
func LooksRandom(text string) bool {
	const long = 12
	if len(text) < long {
		return false
	}
	var run, digits, capitals int
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			digits++
		case 'A' <= c && c <= 'Z':
			capitals++
		case c < 'a' || c > 'z':
			run, digits, capitals = -1, 0, 0
		}
		if run++; run >= long && digits < run && (digits > 1 || 3*capitals > run) {
			return true
		}
	}
	return len(text) >= 36 && uuid.MatchString(text)
}

type declaredKey struct{}

// Declare returns a context for requests whose headers or query parameters of
// these names the user gave for all of them, which settles any doubt about those.
func Declare(ctx context.Context, names ...string) context.Context {
	if len(names) == 0 {
		return ctx
	}
	known, _ := ctx.Value(declaredKey{}).([]string)
	return context.WithValue(ctx, declaredKey{}, slices.Concat(known, names))
}

func isDeclared(ctx context.Context, name string) bool {
	names, _ := ctx.Value(declaredKey{}).([]string)
	return isOneOf(name, names...)
}

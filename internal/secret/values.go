package secret

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A Value is a part of a request that is a credential, or may be.
type Value struct {
	Kind  Kind
	Place Place
	Name  string // tells it from the others in its place, and is no secret
	Text  string // unescaped
}

// Values returns what is not plainly data in req's headers and URL.
func Values(req *http.Request) (values []Value) {
	kindOf := func(place Place, name, value string) Kind {
		kind := KindOf(place, name, value)
		if kind.InDoubt() && isDeclared(req.Context(), name) {
			return Certain
		}
		return kind
	}
	for name, texts := range req.Header {
		for _, text := range texts {
			if kind := kindOf(Header, name, text); kind != Data {
				values = appendHeader(values, Value{kind, Header, name, text})
			}
		}
	}
	u := req.URL
	if u == nil {
		return values
	}
	if password, _ := u.User.Password(); u.User != nil {
		pair := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		values = appendHeader(values, Value{Certain, Header, "Authorization", "Basic " + pair})
	}
	eachField(u.RawQuery, func(name, text string) {
		if kind := kindOf(Query, name, text); kind != Data {
			values = append(values, Value{kind, Query, name, text})
		}
	})
	token, _ := tokenInPath(u.Path)
	if token != "" {
		values = append(values, Value{Token, Segment, "token", token})
	}
	n, before := 0, ""
	for segment := range strings.SplitSeq(u.Path, "/") {
		if kind := KindOf(Segment, before, segment); kind != Data && (token == "" || !strings.Contains(segment, token)) {
			values = append(values, Value{kind, Segment, strconv.Itoa(n), segment})
		}
		n, before = n+1, segment
	}
	return values
}

// appendHeader appends the secret parts of a header.
func appendHeader(values []Value, v Value) []Value {
	part := func(name, text string) { values = append(values, Value{v.Kind, Header, v.Name + name, text}) }
	scheme, token, hasScheme := strings.Cut(v.Text, " ")
	switch {
	case strings.EqualFold(v.Name, "Cookie"):
		part("", v.Text)
		for cookie := range strings.SplitSeq(v.Text, ";") {
			// Short cookies are settings, such as a language, that a reply may well repeat.
			if name, text, _ := strings.Cut(strings.TrimSpace(cookie), "="); len(text) >= 2*MinLength {
				part("."+name, text)
			}
		}
	case hasScheme:
		part("", strings.TrimSpace(token))
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "Basic") {
			user, password, _ := strings.Cut(string(pair), ":")
			if part(".password", password); len(password) < MinLength && !strings.Contains(user, "@") {
				part(".user", user) // some APIs take their key as the user's name
			}
		}
	default:
		part("", v.Text)
	}
	return values
}

// BodyValues returns what is not plainly data among the fields of a form, or
// the members at the top of a JSON object.
func BodyValues(body string) (values []Value) {
	visit := func(name, text string) {
		if kind := KindOf(Field, name, text); kind != Data && text != "" {
			values = append(values, Value{kind, Field, name, text})
		}
	}
	if !strings.HasPrefix(strings.TrimSpace(body), "{") {
		eachField(body, visit)
		return values
	}
	gjson.Parse(body).ForEach(func(name, value gjson.Result) bool {
		if value.Type == gjson.String || value.Type == gjson.Number {
			visit(name.Str, cmp.Or(value.Str, strings.Trim(value.Raw, `"`)))
		}
		return true
	})
	return values
}

// eachField visits the fields of a query or a form, with their values unescaped.
func eachField(encoded string, visit func(name, value string)) {
	for field := range strings.SplitSeq(encoded, "&") {
		if name, value, ok := strings.Cut(field, "="); ok {
			visit(name, Unescape(value))
		}
	}
}

// Unescape decodes a part of a URL as far as it can. A plus stays, as it is more often base64's than a space.
func Unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Keys lists in order the texts of req's [Values], but for a doubtful path segment, which is as likely a resource's id.
func Keys(req *http.Request) (keys []string) {
	for _, v := range Values(req) {
		if v.Place != Segment || v.Kind != Doubtful {
			keys = append(keys, v.Text)
		}
	}
	slices.Sort(keys)
	return keys
}

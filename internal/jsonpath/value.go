package jsonpath

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Text returns a string's text, "" for null, and any other value as it was written, so that a long number loses no digits.
func Text(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// Scalar is [Text], except that it returns "" for a list or an object.
func Scalar(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return ""
	}
	return Text(value)
}

// IsEmpty reports a value that is missing, null, false or blank, or a list or an object with nothing in it.
func IsEmpty(value gjson.Result) bool {
	if value.Type == gjson.JSON {
		return strings.Trim(value.Raw, "[]{} \t\r\n") == ""
	}
	return value.Type == gjson.False || strings.TrimSpace(Text(value)) == ""
}

// IsZero reports a value that is empty, or the number zero.
func IsZero(value gjson.Result) bool {
	return IsEmpty(value) || value.Type == gjson.Number && value.Num == 0
}

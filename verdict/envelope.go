package verdict

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// An outcome is what the body of a success says about the request.
type outcome uint8

const (
	worked outcome = iota
	partly         // errors beside results
	failed         // an error envelope
)

// An outline is what one pass over an object's keys shows.
type outline struct {
	// Signs of failure, from the strongest.
	denied  bool // "ok": false, an error's code, "status": "error"
	list    bool // "errors": […]
	single  bool // "error": …
	worded  bool // "error_message": …, which counts as an error unless a code has cleared it
	cleared bool
	hinted  bool // "status": "failed", or a code that looks like a failure's
	code    string
	message string

	// Signs of data.
	affirmed bool // "ok": true
	results  bool // under a key such as "data"
	other    bool // under any other key
	fields   int  // how many of those there are
	record   bool
	finding  bool

	batch       gjson.Result // results that may each have an error
	costs, wait bool         // there is more to read
}

// bare reports an object with nothing in it that could be a result.
func (o *outline) bare() bool { return !o.results && !o.other && !o.record && !o.finding }

// outlineOf reads an object that answers a read, or some other request.
func outlineOf(object gjson.Result, read bool) (o outline) {
	var id, call bool
	for key, value := range object.All() {
		// In JSON-RPC an id names the call, and no record.
		call = call || key.Str == "jsonrpc" || key.Str == "result" && value.Type == gjson.Null
		if key.Str == "id" {
			id = value.Type != gjson.Null
		} else {
			o.note(key.Str, value, read)
		}
	}
	const manyFields = 3 // more than an envelope has of its own
	o.record = o.record || id && !call || read && o.fields >= manyFields
	o.single = o.single || o.worded && !o.cleared && o.code != "0" && o.code != "200"
	o.hinted = o.hinted || codeSaysFailure(o.code, o.message)
	return o
}

func (o *outline) note(key string, value gjson.Result, read bool) {
	switch role := roleOf(key); role {
	case aside, caption:
	case costs:
		o.costs = true
	case waitSeconds, waitMilliseconds:
		o.wait = true
	case identity:
		o.record = o.record || !isEmpty(value)
	case finding:
		o.finding = true
	case flag:
		o.denied = o.denied || value.Type == gjson.False || value.Str == "false"
		o.affirmed = o.affirmed || value.Type == gjson.True
		o.hinted = o.hinted || value.Raw == "0"
		o.other = o.other || value.Type != gjson.True && value.Str != "false" && !isEmpty(value) // a count or a list of successes
	case oneError:
		o.denied = o.denied || value.Type == gjson.True
		o.single = o.single || isError(value)
	case manyErrors:
		o.list = o.list || value.Type != gjson.Number && isError(value)
		o.other = o.other || value.Num != 0
	case errorCode:
		o.denied = o.denied || !saysSuccess(scalar(value))
		o.cleared = o.cleared || scalar(value) == "0"
	case errorText:
		o.worded = o.worded || isError(value) && !successText.MatchString(value.Str)
		o.message = value.Str
	case plainCode:
		if o.code == "" {
			o.code = scalar(value)
		}
	case message:
		o.other = o.other || value.IsObject() && !isEmpty(value)
		o.message, o.hinted = value.Str, o.hinted || saysFailure(value.Str)
	case state, details:
		o.noteState(key, value, role)
	case results:
		o.noteResults(key, value)
	default:
		// To a read, "found": false is an answer. To a write, "saved": false is none.
		if !isEmpty(value) || read && value.Type == gjson.False {
			o.other = true
			o.fields++
		}
	}
}

func (o *outline) noteState(key string, value gjson.Result, role role) {
	switch word := scalar(value); {
	case value.IsObject(): // as in "status": {"error_code": 7}
		inner := outlineOf(value, false)
		o.hinted = o.hinted || inner.denied || inner.single || inner.hinted
		o.message = cmp.Or(o.message, inner.message)
		o.other = o.other || isOneOf(key, "body") && !inner.bare()
	case role == details:
	case value.Type == gjson.False, saysFailure(word) && isOneOf(key, "status", "stat"):
		o.denied = true
	case isOneOf(word, "error", "failed", "failure"):
		o.hinted = true
	case value.Type == gjson.True, isOneOf(word, "ok", "success"):
		o.affirmed = true
	case isDigits(word):
		if len(word) == 3 && o.code == "" {
			o.code = word
		}
	case isConstant(word), strings.Contains(word, "/"), word == "about:blank": // a code, or a problem's type
		if isThrottleCode(word) {
			o.code = word
		}
	default:
		o.other = o.other || word != ""
	}
}

func (o *outline) noteResults(key string, value gjson.Result) {
	switch {
	case key == "result" && value.Type == gjson.False:
		o.hinted = o.hinted || o.message != ""
	case key == "result" && value.Type == gjson.String: // as often a state or a message as a result
		o.denied = o.denied || isOneOf(value.Str, "error")
		o.hinted = o.hinted || isOneOf(value.Str, "fail", "failed", "failure")
		o.affirmed = o.affirmed || isOneOf(value.Str, "ok", "success")
	case isOneOf(key, "response") && isOneOf(value.Str, "false"): // a flag in the place of the results
	case !isEmpty(value):
		o.results, o.batch = true, value
	}
}

// codeSaysFailure reads "code" with its message. APIs disagree on which code is
// success, so a round number needs the message to say otherwise.
func codeSaysFailure(code, message string) bool {
	switch digits := strings.TrimPrefix(code, "-"); {
	case saysSuccess(code):
		return false
	case !isDigits(digits):
		return isThrottleCode(code) || message != "" && len(code) > len("NOR") && failureText.MatchString(code)
	case message == "":
		return code == "429"
	case digits != code, len(code) == 3 && (code[0] == '4' || code[0] == '5'), failureText.MatchString(message):
		return true
	}
	round := strings.TrimRight(code, "0")
	return round != "1" && round != "2" && !successText.MatchString(message)
}

// weigh gives the outcome that the signs add up to. A read returns records, whose errors are their
// content; the errors in the reply to a write are more likely its own.
func (o *outline) weigh(read, truncated bool) outcome {
	explained := o.list || o.single || o.message != "" || o.code != ""
	switch {
	case o.finding, o.record && read:
		return worked
	case o.record:
		if o.list || o.denied && o.single {
			return partly
		}
	case o.list && (o.results || o.affirmed && !o.denied || o.other && !read && !o.denied):
		return partly
	case o.denied && (o.bare() && !truncated || explained):
		return failed
	case o.single && o.results:
		return partly
	case !o.bare(), o.affirmed:
	case truncated && (o.list || o.single): // the results may follow
		return partly
	case o.list, o.single, o.hinted && !truncated && (explained || !read):
		return failed
	}
	return worked
}

// isEmpty reports a value that holds no result, as {"user": null} does not.
func isEmpty(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return value.Type != gjson.True && value.Str == "" && value.Num == 0
	}
	if value.IsArray() {
		return strings.HasPrefix(strings.TrimLeft(value.Raw[1:], " \t\r\n"), "]")
	}
	for member := range value.Values() {
		if member.Type != gjson.Null {
			return false
		}
	}
	return true
}

// isError tells an error from the many ways to write that there is none.
func isError(value gjson.Result) bool {
	switch {
	case isEmpty(value):
		return false
	case value.Type == gjson.Number:
		return !strings.ContainsAny(value.Raw, ".eE") && !saysSuccess(value.Raw) // a fraction is a measurement
	case value.IsObject():
		some, cleared := false, false
		for key, member := range value.All() {
			role := roleOf(key.Str)
			cleared = cleared || (role == plainCode || role == errorCode) && scalar(member) != "" && saysSuccess(scalar(member))
			some = some || !isEmpty(member) && (role != message || member.Type != gjson.String || !saysSuccess(member.Str))
		}
		return some && (!cleared || failureText.MatchString(value.Get("message").Str))
	}
	return value.Type != gjson.String || !saysSuccess(value.Str)
}

// scalar returns a string's text, or a number as it was written.
func scalar(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

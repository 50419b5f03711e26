package verdict

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A document is a response's body, or the start of one.
type document struct {
	json      string // empty unless the body is a JSON object
	truncated bool
	xmlCode   string
}

var xmlCodePattern = regexp.MustCompile(`<Code>([^<]{1,100})</Code>`)

// successKeys are the only keys that matter in a success. Most bodies have
// none, and a search for them costs far less than parsing.
var successKeys = [][]byte{[]byte(`errors"`), []byte(`code"`), []byte(`usage`), []byte(`xtensions"`)}

// trimStart drops what may come before a body's first token.
func trimStart(body []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
}

func parseDocument(body []byte, status int) document {
	body = trimStart(body)
	switch {
	case len(body) == 0:
	case body[0] == '{':
		if status < 400 && !slices.ContainsFunc(successKeys, func(key []byte) bool { return bytes.Contains(body, key) }) {
			break
		}
		// A number cut short by the end of the look must not pass for a smaller one.
		return document{json: string(bytes.TrimRight(body, "0123456789.")), truncated: !gjson.ValidBytes(body)}
	case body[0] == '<' && status >= 400:
		if m := xmlCodePattern.FindSubmatch(body); m != nil {
			return document{xmlCode: string(m[1])}
		}
	}
	return document{}
}

func (d document) get(path string) gjson.Result {
	if d.json == "" {
		return gjson.Result{}
	}
	return gjson.Get(d.json, path)
}

// text returns the string at path, or the number as it was written.
func (d document) text(path string) string {
	r := d.get(path)
	if r.Type == gjson.Number {
		return r.Raw
	}
	return r.Str
}

// each returns the strings at the given paths within each element of a list.
func (d document) each(list string, paths ...string) []string {
	var found []string
	if elements := d.get(list); elements.IsArray() {
		for _, element := range elements.Array() {
			for _, path := range paths {
				if text := element.Get(path).Str; text != "" {
					found = append(found, text)
				}
			}
		}
	}
	return found
}

// permanentCode returns a code that says the account is out of money or allowance.
func (d document) permanentCode() string {
	const noCredit, spendCap = "insufficient_quota", "enforced_spend_limit_reached"
	switch {
	case d.text("error.type") == noCredit, d.text("error.code") == noCredit:
		return noCredit
	case d.text("error.details.error_code") == spendCap:
		return spendCap
	case strings.HasSuffix(d.text("type"), "/usage-capped"):
		return "usage-capped"
	}
	return ""
}

// throttleCode returns a code that says "too fast". Only the places where APIs
// put codes are searched: validation errors and ordinary data use the same words.
func (d document) throttleCode(status int) string {
	const feishuTooFast, weChatMinuteQuota = "99991400", "45011"
	switch {
	case d.text("code") == feishuTooFast:
		return feishuTooFast
	case d.text("errcode") == weChatMinuteQuota:
		return weChatMinuteQuota
	}
	codes := d.each("errors", "type", "extensions.code")
	if status >= 400 {
		codes = append(codes, d.xmlCode, d.text("__type"), d.text("code"))
		codes = append(codes, d.each("error.errors", "reason")...)
	}
	if i := slices.IndexFunc(codes, isThrottleCode); i >= 0 {
		return codes[i]
	}
	return ""
}

var throttleWords = []string{"throttl", "ratelimit", "toomanyrequests", "slowdown", "requestlimitexceeded", "throughputexceeded"}

func isThrottleCode(code string) bool {
	letters := strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(code))
	return slices.ContainsFunc(throttleWords, func(word string) bool { return strings.Contains(letters, word) })
}

// mentions reports whether the body's message holds a lower-case phrase.
func (d document) mentions(phrase string) bool {
	return strings.Contains(strings.ToLower(d.text("message")), phrase)
}

// secondaryLimit recognises GitHub's limit on bursts, which its quota headers do not describe.
func (d document) secondaryLimit() bool {
	const phrase = "secondary rate limit"
	return d.mentions(phrase) || strings.Contains(strings.ToLower(d.text("errors.0.message")), phrase)
}

// hasData reports whether the body carries results, or may do so past the end of the look.
func (d document) hasData() bool {
	data := d.get("data")
	if !data.Exists() {
		return d.truncated
	}
	switch strings.Join(strings.Fields(data.Raw), "") {
	case "null", "{}", "[]":
		return false
	}
	return true
}

// setCost fills in the tokens or points that the body says the request used.
func (d document) setCost(v *Verdict) {
	sum := func(usage gjson.Result, parts ...string) (total float64) {
		for _, part := range parts {
			total += max(parseCount(usage.Get(part).Raw), 0)
		}
		return total
	}
	// Tokens that are listed apart as read from a cache are not charged.
	if usage := d.get("usage"); usage.IsObject() {
		v.InputCost = sum(usage, "input_tokens", "cache_creation_input_tokens", "prompt_tokens")
		v.OutputCost = sum(usage, "output_tokens", "completion_tokens")
		v.Cost = max(v.Cost, cmp.Or(sum(usage, "total_tokens"), v.InputCost+v.OutputCost))
	} else if usage := d.get("usageMetadata"); usage.IsObject() {
		v.InputCost, v.OutputCost = sum(usage, "promptTokenCount"), sum(usage, "candidatesTokenCount", "thoughtsTokenCount")
		v.Cost = max(v.Cost, cmp.Or(sum(usage, "totalTokenCount"), v.InputCost+v.OutputCost))
	}
	v.Cost = max(v.Cost, parseCount(d.text("extensions.cost.actualQueryCost")))
}

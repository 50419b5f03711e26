package verdict

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A document is a response's body, or the start of one. Its strings share the
// body's memory, so those that go into a verdict are copied.
type document struct {
	text string
	root gjson.Result // exists only for a JSON object or array

	// Of a success:
	outline
	outcome   outcome
	truncated bool // known only if there is a sign of an error

	complaint // empty for a success that worked
}

// trimStart drops what may come before a body's first token.
func trimStart(body []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
}

var xmlError = regexp.MustCompile(`^(<\?xml[^>]*>\s*)?<Error(Response)?[ >]`)

func (d *document) parse(resp *http.Response, body []byte) {
	body = trimStart(body)
	d.text = unsafe.String(unsafe.SliceData(body), len(body)) //nolint:gosec // spares every success a copy of its body
	if len(body) > 0 && (body[0] == '{' || body[0] == '[') {
		// A number cut short by the end of the look must not pass for a smaller one.
		d.root = gjson.Parse(strings.TrimRight(d.text, "0123456789."))
	}
	read := resp.Request != nil && (resp.Request.Method == http.MethodGet || resp.Request.Method == "")
	switch status := resp.StatusCode; {
	case status >= 400:
		d.gatherAll()
	case status/100 != 2:
	case d.root.IsObject():
		d.parseObject(read)
	case d.root.IsArray():
		d.parseArray(read)
	case strings.HasPrefix(d.text, "<") && xmlError.MatchString(d.text) && xmlCode.MatchString(d.text):
		d.outcome = failed
		d.gatherAll()
	}
}

// gatherAll reads the whole body as an error.
func (d *document) gatherAll() {
	switch {
	case d.visited > 0:
	case !d.root.Exists():
		d.gatherText(d.text)
	case d.results:
		d.gather(d.root, 0, results)
	default:
		d.gather(d.root, 0)
	}
}

func (d *document) parseObject(read bool) {
	d.outline = outlineOf(d.root, read)
	if d.results && !d.other && !d.record && d.batch.IsObject() && strings.HasPrefix(strings.TrimLeft(d.text, "{ \t\r\n"), `"Response"`) {
		d.outline = outlineOf(d.batch, read) // a wrapper round the whole reply
	}
	if d.denied || d.list || d.single || d.hinted {
		d.truncated = !gjson.Valid(d.text)
		if d.outcome = d.weigh(read, d.truncated); d.outcome != worked {
			d.gatherAll()
		}
	}
	if !d.results || read || d.finding || !strings.Contains(d.batch.Raw, "rror") && !strings.Contains(d.text[:min(len(d.text), 200)], `"responses"`) {
		return
	}
	if bad, _ := d.gatherItems(d.batch, d.list || d.root.Get("responses").Exists()); bad > 0 && d.outcome == worked {
		d.outcome = partly
	}
}

// parseArray reads a list of records, or the answers to a batch of calls.
func (d *document) parseArray(read bool) {
	d.results = true
	if !strings.Contains(d.text, "rror") || read && d.root.Get("1").Exists() {
		return
	}
	if first := outlineOf(d.root.Get("0"), read); read && !first.bare() {
		return
	}
	if bad, all := d.gatherItems(d.root, false); bad > 0 {
		d.truncated, d.outcome = !gjson.Valid(d.text), partly
		if bad == all && !d.truncated {
			d.outcome, d.results = failed, d.begun
		}
	}
}

// gatherItems reads the items of a batch that failed, and counts them. If they
// are known to be answers, an id does not make one a record.
func (d *document) gatherItems(items gjson.Result, answers bool) (bad, all int) {
	list := items.IsArray()
	for item := range items.Values() {
		if all++; !item.IsObject() {
			continue
		}
		if !list { // a GraphQL mutation's own errors
			if item = item.Get("userErrors"); item.IsArray() && !isEmpty(item) {
				bad++
				d.gather(item, 0)
			}
			continue
		}
		o := outlineOf(item, false)
		if inner := item.Get("*"); answers && inner.IsObject() && len(item.Map()) == 1 && !o.single { // {"index": {…}}
			item, o = inner, outlineOf(inner, false)
		}
		if answers && (o.single || len(o.code) == 3 && o.code >= "400" && o.code < "600") || o.weigh(false, false) == failed {
			bad++
			d.begun = d.begun || !o.bare()
			d.gather(item, 0, results)
		}
	}
	return bad, all
}

// subject is what the table's paths lead into: the body, or the first error of a list.
func (d *document) subject() []byte {
	if d.root.IsArray() {
		return []byte(d.root.Get("0").Raw)
	}
	return unsafe.Slice(unsafe.StringData(d.text), len(d.text)) //nolint:gosec // it is only read
}

func (d *document) get(path string) gjson.Result {
	if !d.root.IsObject() {
		return gjson.Result{}
	}
	return d.root.Get(path)
}

// setCost fills in the tokens or points that the body says the request used.
func (d *document) setCost(v *Verdict) {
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
	v.Cost = max(v.Cost, parseCount(scalar(d.get("extensions.cost.actualQueryCost"))))
}

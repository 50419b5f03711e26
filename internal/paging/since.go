package paging

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/heed/heed/internal/jsonpath"
)

// Since has each round ask only for what is newer than the last one's records.
//
// Its mark is the field's name, a line break and the highest value as JSON, so that the mark of another field is not taken for it.
type Since struct {
	rule  Rule
	field string
}

// ParseSince reads a rule that has one {FIELD} of the records in it.
func ParseSince(text string) (*Since, error) {
	rule, err := ParseRule(text)
	if err != nil || rule.adds || rule.place == "url" || len(rule.Paths()) != 1 {
		return nil, errors.New("write query.NAME={FIELD} or json.PATH={FIELD}, where FIELD is a PATH in each record, such as updated_at")
	}
	s := &Since{rule: rule, field: rule.Paths()[0]}
	s.rule.value = hole.ReplaceAllString(rule.value, "{mark}")
	return s, nil
}

func (s *Since) value(mark string) gjson.Result {
	if value, ok := strings.CutPrefix(mark, s.field+"\n"); ok {
		return gjson.Parse(value)
	}
	return gjson.Result{}
}

// Apply makes req ask from the mark, if there is one.
func (s *Since) Apply(req *Request, mark string) error {
	value := s.value(mark)
	if !value.Exists() {
		return nil
	}
	doc, _ := sjson.SetRaw("{}", "mark", value.Raw) // the path is sound
	change, _ := s.rule.placedFor(req).change(gjson.Parse(doc), req)
	return req.Apply(change)
}

// Advance returns the mark that the records bring the given one to.
func (s *Since) Advance(mark string, records []gjson.Result) (string, error) {
	highest, found := s.value(mark), false
	for _, record := range records {
		value := jsonpath.Get(record, s.field)
		if found = found || value.Exists(); !jsonpath.IsEmpty(value) && (!highest.Exists() || compare(jsonpath.Text(value), jsonpath.Text(highest)) > 0) {
			highest = value
		}
	}
	switch {
	case len(records) > 0 && !found:
		return "", fmt.Errorf("no record has {%s}, which --since asks for: %s", s.field, jsonpath.Near(records[0], s.field))
	case !highest.Exists():
		return "", nil
	}
	return s.field + "\n" + highest.Raw, nil
}

// compare orders numbers as numbers, and times as times whatever their zones. Anything else is text.
func compare(a, b string) int {
	if x, _, err := big.ParseFloat(a, 10, 256, big.ToZero); err == nil {
		if y, _, err := big.ParseFloat(b, 10, 256, big.ToZero); err == nil {
			return x.Cmp(y)
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", time.RFC1123Z, time.RFC1123} {
		x, errX := time.Parse(layout, a)
		if y, errY := time.Parse(layout, b); errX == nil && errY == nil {
			return x.Compare(y)
		}
	}
	return cmp.Compare(a, b)
}

package cli

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// hole stands for text that a flag's value does not show: a cell, or a variable.
const hole = "heedhole"

var (
	templateHole = regexp.MustCompile(`\{\+?\pL[\pL\pN_. -]{0,30}\}`)
	// field matches a name and its value in JSON, a form or a query, as far as the value's first space.
	field = regexp.MustCompile(`([\w.\[\]$-]+)\\?"?\s*[:=]\s*\\?"?([^\\"&,{}\[\]\s]*)( [^\s"}])?`)
	// filledHeader matches a header's value that has only holes, after its scheme or cookie's name.
	filledHeader = regexp.MustCompile(`^((?i:bearer|basic|token|bot) +|\w+=)?(` + hole + `)+$`)
	oneWord      = regexp.MustCompile(`[\w.:-]+`)

	// A secret need not look like one, so a value is shown only if its name or its shape shows that it is none.
	plainHeader = regexp.MustCompile(`^(?i:accept(-\w+)?|content-\w+|cache-control|host|idempotency-key|origin|prefer|range|user-agent|[\w-]*version|[\w-]+-beta)$`)
	plainName   = regexp.MustCompile(`^(?i:\$?(model|format|fields|select|expand|include|sort|order(_?by)?|lang(uage)?|locale|type|status|state|[\w-]*version))$`)
	plainValue  = regexp.MustCompile(`^(-?\d{0,4}(\.\d+)?|true|false|null|\d{4}-\d\d-\d\d.*)$`)
	plainWord   = regexp.MustCompile(`^\$?[\pL_!-]+\)?$`)
)

// holdsSecret reports whether a flag's value has something that may be a credential.
func holdsSecret(flag, value string) bool {
	value = templateHole.ReplaceAllString(value, hole)
	switch {
	case flag == "header":
		name, text, _ := strings.Cut(value, ":")
		name, text = strings.TrimSpace(name), strings.TrimSpace(text)
		return !filledHeader.MatchString(text) && (!plainHeader.MatchString(name) || secret.KindOf(secret.Header, name, text) != secret.Data || textHoldsSecret(text, true))
	case slices.Contains([]string{"json-body", "form", "multipart", "set", "next", "since"}, flag):
		return (flag != "json-body" || !strings.HasPrefix(value, "@")) && textHoldsSecret(value, true)
	case flag == "proxy" && !strings.Contains(value, "://"):
		return urlHoldsSecret("//" + value)
	case flag == "url", flag == "check", flag == "poll", strings.Contains(value, "://"):
		return urlHoldsSecret(value)
	}
	return false
}

// textHoldsSecret looks through fields. Those of a body are mostly content, so there a word, prose or a file's path passes too.
func textHoldsSecret(text string, isBody bool) bool {
	for _, m := range field.FindAllStringSubmatch(text, -1) {
		name, value := m[1], strings.ReplaceAll(m[2], hole, "")
		isContent := plainWord.MatchString(value) || m[3] != "" || value != m[2] || strings.HasPrefix(value, "@") || strings.Contains(value, "/")
		if value != "" && (secret.IsParam(name) || !plainName.MatchString(name) && !plainValue.MatchString(value) && (!isBody || !isContent)) {
			return true
		}
	}
	return slices.ContainsFunc(oneWord.FindAllString(text, -1), func(word string) bool { return secret.LooksRandom(word) || secret.FindToken(word) != "" })
}

func urlHoldsSecret(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return true
	}
	if password, _ := u.User.Password(); u.User != nil && password != hole && (password != "" || u.User.Username() != hole) {
		return true
	}
	before := ""
	for segment := range strings.SplitSeq(u.Path, "/") {
		if secret.KindOf(secret.Segment, before, segment) != secret.Data {
			return true
		}
		before = segment
	}
	return secret.FindToken(u.Path) != "" || textHoldsSecret(secret.Unescape(u.RawQuery)+"&"+u.Fragment, false)
}

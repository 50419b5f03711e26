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
	// fieldName matches up to a value in JSON, a form or a query.
	fieldName = regexp.MustCompile(`([\w.\[\]-]+)\\?"?\s*[:=]\s*\\?"?`)
	// noValue matches the start of a value that is empty, or only holes.
	noValue = regexp.MustCompile(`^($|["&])|^(` + hole + `)+($|[\\"&,}\s])`)
	// filledHeader matches a header's value that has only holes, after its scheme or cookie's name.
	filledHeader = regexp.MustCompile(`^((?i:bearer|basic|token|bot) +|\w+=)?(` + hole + `)+$`)
	oneWord      = regexp.MustCompile(`[\w.:-]+`)
)

// holdsSecret reports whether a flag's value has something that is placed, named or shaped like a credential.
func holdsSecret(flag, value string) bool {
	value = templateHole.ReplaceAllString(value, hole)
	switch {
	case flag == "header":
		name, text, _ := strings.Cut(value, ":")
		text = strings.TrimSpace(text)
		return !filledHeader.MatchString(text) && (secret.KindOf(secret.Header, strings.TrimSpace(name), text) != secret.Data || textHoldsSecret(text))
	case slices.Contains([]string{"json-body", "form", "multipart", "set", "next", "since"}, flag):
		return (flag != "json-body" || !strings.HasPrefix(value, "@")) && textHoldsSecret(value)
	case flag == "proxy" && !strings.Contains(value, "://"):
		return urlHoldsSecret("//" + value)
	case flag == "url", flag == "check", flag == "poll", strings.Contains(value, "://"):
		return urlHoldsSecret(value)
	}
	return false
}

func textHoldsSecret(text string) bool {
	for _, at := range fieldName.FindAllStringSubmatchIndex(text, -1) {
		if secret.IsParam(text[at[2]:at[3]]) && !noValue.MatchString(text[at[1]:]) {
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
	return secret.FindToken(u.Path) != "" || textHoldsSecret(secret.Unescape(u.RawQuery)+"&"+u.Fragment)
}

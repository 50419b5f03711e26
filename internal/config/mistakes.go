package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/agnivade/levenshtein"
)

// mayBeSecret matches the keys whose values must not be quoted in an error.
var mayBeSecret = regexp.MustCompile(`(^|\.)(headers|query|oauth2)(\.|$)`)

func syntaxError(err error) error {
	parse, ok := errors.AsType[toml.ParseError](err)
	switch {
	case !ok:
		return errors.New(strings.TrimPrefix(err.Error(), "toml: "))
	case mayBeSecret.MatchString(parse.LastKey):
		return fmt.Errorf(`line %d: this is not valid TOML: write each name once, as Name = "value", with the quotes`, parse.Position.Line)
	case parse.LastKey != "":
		return fmt.Errorf("line %d: %s: %s", parse.Position.Line, parse.LastKey, parse.Message)
	default:
		return fmt.Errorf("line %d: %s", parse.Position.Line, parse.Message)
	}
}

// checkKeys finds what the decoder passes over in silence: a key that it does
// not know, and something other than a table where a map belongs.
func checkKeys(meta toml.MetaData, text string) error {
	for _, key := range meta.Keys() {
		switch {
		case key[0] != "api" || meta.Type(key...) == "Hash":
		case len(key) == 1:
			return errors.New("write each API as a table of its own, headed [api.NAME]")
		case len(key) == 3 && mayBeSecret.MatchString(key[2]):
			return fmt.Errorf(`%s is a table: write %s = { Name = "value" }`, key, key[2])
		}
	}
	unknown := meta.Undecoded()
	if len(unknown) == 0 {
		return nil
	}
	key := unknown[0]
	if key[0] == "api" && len(key) > 3 && key[2] != "codes" && key[2] != "oauth2" && meta.Type(key...) == "Hash" {
		return fmt.Errorf("unknown table [%s]: a name with dots needs quotes, as in [api.%q]", key, strings.Join(key[1:], "."))
	}
	return unknownKeyError(key, text)
}

// unknownKeyError says where in text the key is, and what was probably meant.
func unknownKeyError(key toml.Key, text string) error {
	known, depth := keysOf[Config](), 0
	if key[0] == "api" && len(key) > 2 {
		known, depth = keysOf[API](), 2
		if key[2] == "codes" && len(key) > 3 {
			known, depth = keysOf[code](), 3
		} else if key[2] == "oauth2" && len(key) > 3 {
			known, depth = keysOf[oauth](), 3
		}
	}
	name, distance := key[depth], levenshtein.ComputeDistance
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })

	advice := "the settings here are " + strings.Join(known, ", ")
	switch {
	case depth == 0 && slices.Contains(keysOf[API](), name):
		advice = "it belongs in an [api.NAME] table"
	case depth == 2 && slices.Contains(keysOf[oauth](), name):
		advice = "it belongs in oauth2 = { … }"
	case depth == 2 && name == "alert_command", depth == 3 && slices.Contains(keysOf[API](), name) && distance(name, nearest) > 1:
		advice = "it belongs higher up, above this table"
	case distance(name, nearest) <= 2 || strings.HasPrefix(name, nearest) || strings.HasPrefix(nearest, name):
		advice = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("%sunknown setting %s: %s", lineOf(name, text), key[:depth+1], advice)
}

// keysOf returns the TOML keys of a struct.
func keysOf[T any]() []string {
	var keys []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if key := field.Tag.Get("toml"); key != "" && key != "-" {
			keys = append(keys, key)
		}
	}
	return keys
}

// lineOf returns "line N: " if just one line has name as a key. The decoder
// does not tell where the keys that it left over were.
func lineOf(name, text string) string {
	asKey, err := regexp.Compile(`(?m)(?:^|[\[{,.])[ \t"']*` + regexp.QuoteMeta(name) + `[ \t"']*[=.\]]`)
	if err != nil {
		return ""
	}
	found := asKey.FindAllStringIndex(text, 2)
	if len(found) != 1 {
		return ""
	}
	return fmt.Sprintf("line %d: ", 1+strings.Count(text[:found[0][1]], "\n"))
}

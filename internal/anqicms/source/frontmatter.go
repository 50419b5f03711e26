package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
)

var (
	openingFence = regexp.MustCompile(`^\s*(---|\+\+\+)[ \t]*\n`)
	closingFence = map[string]*regexp.Regexp{
		"---": regexp.MustCompile(`(?m)^(---|\.\.\.)[ \t]*$`),
		"+++": regexp.MustCompile(`(?m)^\+\+\+[ \t]*$`),
	}
)

// frontMatter reads the YAML between --- lines, or the TOML between +++ lines, that text may begin with.
func frontMatter(text string) (columns []column, rest string, err error) {
	fence, rest := cutMatch(openingFence, text)
	if fence == "" {
		return nil, text, nil
	}
	end := closingFence[fence].FindStringIndex(rest)
	if end == nil {
		return nil, "", fmt.Errorf("it never ends: add a line of %s after it", fence)
	}
	// Blank lines stand in for those above, so that a parser's line numbers are the file's.
	block := strings.Repeat("\n", strings.Count(text[:len(text)-len(rest)], "\n")) + rest[:end[0]]
	if fence == "+++" {
		columns, err = tomlColumns(block)
	} else {
		columns, err = yamlColumns(block)
	}
	return columns, rest[end[1]:], err
}

// yamlColumns takes scalars as they are written. Decoded, 0123 would become 83 and 1.10 would become 1.1.
func yamlColumns(block string) (columns []column, err error) {
	var nodes map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(block), &nodes); err != nil {
		return nil, fmt.Errorf("%w (a value with a colon in it needs quotes)", err)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		var text string
		var list []string
		var nested any
		switch {
		case node.Decode(&text) == nil:
			nested = text
		case node.Decode(&list) == nil:
			nested = list
		default:
			err = node.Decode(&nested)
		}
		c := nestedColumn(name, nested)
		c.err = errors.Join(c.err, err)
		columns = append(columns, c)
	}
	return columns, nil
}

func tomlColumns(block string) (columns []column, err error) {
	var values map[string]any
	if _, err := toml.Decode(block, &values); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		v := values[name]
		// The decoder marks a time that was written with no zone by the name of the one it gives it.
		if t, ok := v.(time.Time); ok && strings.HasSuffix(t.Location().String(), "-local") {
			v = t.Format(time.DateTime)
		}
		columns = append(columns, nestedColumn(name, v))
	}
	return columns, nil
}

func nestedColumn(name string, v any) column {
	encoded, err := json.Marshal(v)
	if err != nil {
		err = fmt.Errorf("%s cannot be sent as a field (%w): leave it out with --map %[1]s=", name, err)
	}
	return column{name, jsonValue(gjson.ParseBytes(encoded)), err}
}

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

// maxFrontMatter keeps the parsers quick: they compare every key with every other.
const maxFrontMatter = 128 << 10

var (
	openingFence = regexp.MustCompile(`^\s*(---|\+\+\+|;;;|\{)[ \t]*\n`)
	closingFence = map[string]*regexp.Regexp{
		"---": regexp.MustCompile(`(?m)^(-{3,}|\.\.\.)[ \t]*$`),
		"+++": regexp.MustCompile(`(?m)^\+\+\+[ \t]*$`),
		";;;": regexp.MustCompile(`(?m)^;;;[ \t]*$`),
		"{":   regexp.MustCompile(`(?m)^\}[ \t]*$`),
	}
	// unopened matches Hexo's front matter with no line before it: keys, what is indented or listed under them, and a fence.
	unopened = regexp.MustCompile(`^\s*("?[\pL_][\pL\d_-]*"?:.*\n(?:(?:"?[\pL_][\pL\d_-]*"?:.*|[ \t#].*|- .*|-|)\n)*?)(---|;;;)-*[ \t]*(?:\n|$)`)
	topKey   = regexp.MustCompile(`(?m)^"?([\pL\d_-]+)"?:`)

	errNested = fmt.Errorf("it is nested more than the limit of %d deep", maxNesting)
	quoted    = regexp.MustCompile(`"(\\.|[^"\\\n])*"`)
	deepKey   = regexp.MustCompile(fmt.Sprintf(`(?m)(^|[{,])[ \t\[]*(([\w-]+|"[^"\n]*"|'[^'\n]*') *\. *){%d}`, maxNesting))
)

// frontMatter reads what text may begin with: YAML between --- lines, TOML between
// +++ lines, or JSON between ;;; lines or braces.
func frontMatter(text string) (columns []column, rest string, err error) {
	fence, rest := cutMatch(openingFence, text)
	if fence == "" {
		if fence = unopenedFence(text); fence == "" {
			return nil, text, nil
		}
	}
	end := closingFence[fence].FindStringIndex(rest)
	if end == nil {
		return nil, "", fmt.Errorf("it never ends: add a line of %s after it", strings.ReplaceAll(fence, "{", "}"))
	}
	// Blank lines stand in for those above, so that a parser's line numbers are the file's.
	block := strings.Repeat("\n", strings.Count(text[:len(text)-len(rest)], "\n")) + rest[:end[0]]
	switch start := block[:min(len(block), maxFrontMatter)]; {
	case isDeep(start) || fence == "+++" && deepKey.MatchString(start):
		err = errNested
	case len(block) > maxFrontMatter:
		err = fmt.Errorf("it is larger than the limit of %d KiB: move the long text below it", maxFrontMatter>>10)
	case fence == "+++":
		columns, err = tomlColumns(block)
	case fence == "---":
		columns, err = yamlColumns(block)
	default:
		columns, err = yamlColumns("{" + block + "}")
	}
	return columns, rest[end[1]:], err
}

// unopenedFence returns the line that ends front matter with no opening one. A text may
// as well begin "Note: …" above a rule, so it takes a key that heed knows.
func unopenedFence(text string) string {
	if m := unopened.FindStringSubmatch(text); m != nil {
		for _, key := range topKey.FindAllStringSubmatch(m[1], -1) {
			if field, _ := fieldNamed(key[1]); setterOf(field) != nil {
				return m[2]
			}
		}
	}
	return ""
}

// isDeep reports brackets that are nested beyond the limit.
func isDeep(text string) bool {
	depth := 0
	for _, c := range []byte(quoted.ReplaceAllString(text, "")) {
		switch c {
		case '[', '{':
			if depth++; depth > maxNesting {
				return true
			}
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return false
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
	if isDeep(string(encoded)) { // by indentation, which has no brackets to count
		return column{name: name, err: fmt.Errorf("in the front matter: %w", errNested)}
	}
	if err != nil {
		err = fmt.Errorf("%s cannot be sent as a field (%w): leave it out with --map %[1]s=", name, err)
	}
	return column{name, jsonValue(gjson.ParseBytes(encoded)), err}
}

package locale

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// speakers are the files, under internal, whose messages an owner meets with import and push.
var speakers = strings.Fields(`anqicms/*.go anqicms/source/*.go push/*.go push/source/*.go push/site/*.go input/*.go progress/*.go display/*.go
	cli/import*.go cli/push*.go cli/job.go cli/conclude.go cli/token.go cli/flags.go cli/exit.go`)

var (
	prose     = regexp.MustCompile(`[a-zA-Z]{2,}[,:;]? +[a-zA-Z%-]|%[a-z] [a-z]{2,}`)
	flagError = regexp.MustCompile(`^--[a-z-]+: %w$`)
	// notSpeech matches the calls whose strings are data, patterns or SQL.
	notSpeech = regexp.MustCompile(`^(Fields|MustCompile|Contains|HasPrefix|HasSuffix|TrimPrefix|TrimSuffix|ReplaceAll|Count|Exec|Do|exec|each|update)$`)
)

// formatOf writes a string literal, or a sum with some in it, as a format.
func formatOf(e ast.Expr) (text string, literal bool) {
	switch e := e.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(e.Value)
		return text, e.Kind == token.STRING && err == nil
	case *ast.BinaryExpr:
		left, a := formatOf(e.X)
		right, b := formatOf(e.Y)
		if e.Op == token.ADD && (a || b) {
			return left + right, true
		}
	}
	return "%s", false
}

// messages returns the English in the speakers, each with its place.
func messages(t *testing.T) map[string]string {
	found, files := map[string]string{}, token.NewFileSet()
	for _, pattern := range speakers {
		paths, _ := filepath.Glob(filepath.Join("..", pattern))
		if len(paths) == 0 {
			t.Errorf("no file matches %s", pattern)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.CallExpr:
					name, ok := n.Fun.(*ast.SelectorExpr)
					return !ok || !notSpeech.MatchString(name.Sel.Name)
				case *ast.KeyValueExpr:
					return !slices.Contains([]string{"Use", "Example", "Schema", "Upgrades"}, fmt.Sprint(n.Key))
				case *ast.BasicLit, *ast.BinaryExpr:
					text, literal := formatOf(n.(ast.Expr))
					if literal && prose.MatchString(text) && !strings.HasPrefix(text, " ") && !flagError.MatchString(text) {
						found[strings.TrimSuffix(text, "\n")] = files.Position(n.Pos()).String()
					}
					return !literal
				}
				return true
			})
		}
	}
	return found
}

func TestEveryMessageHasItsTranslation(t *testing.T) {
	found, all := messages(t), sections()
	for _, english := range slices.SortedFunc(maps.Keys(found), func(a, b string) int { return strings.Compare(found[a]+a, found[b]+b) }) {
		unspoken := slices.ContainsFunc(unspoken, func(start string) bool { return strings.HasPrefix(english, start) })
		if all["messages"][english] == "" && all["others"][english] == "" && !unspoken {
			t.Errorf("%s: zh.toml lacks %q", found[english], english)
		}
	}
	for english := range all["messages"] {
		if found[english] == "" {
			t.Errorf("zh.toml has a message that the code no longer has: %q", english)
		}
	}
}

func TestTranslationsHaveTheSameVerbs(t *testing.T) {
	verbs := func(text string) map[string]bool {
		set := map[string]bool{}
		for _, v := range verbsOf(text) {
			set[fmt.Sprint(v.arg, v.letter)] = true
		}
		return set
	}
	flags := regexp.MustCompile(`--[a-z-]+|HEED_\w+`)
	for _, section := range sections() {
		for english, translation := range section {
			if !maps.Equal(verbs(english), verbs(translation)) {
				t.Errorf("%q and %q have different verbs", english, translation)
			}
			for _, flag := range flags.FindAllString(english, -1) {
				if !strings.Contains(translation, flag) {
					t.Errorf("%q lacks %s", translation, flag)
				}
			}
		}
	}
}

// One format may fit what another prints, and would then take its place.
func TestEveryMessageIsRecognised(t *testing.T) {
	l := Chinese(time.UTC)
	fill := func(text string) string {
		for _, v := range slices.Backward(verbsOf(text)) {
			value := map[string]string{"d": strconv.Itoa(1000 + v.arg), "q": fmt.Sprintf(`"it has no title, %d"`, v.arg)}[v.letter]
			if value == "" {
				value = fmt.Sprint("x", v.arg)
			}
			text = text[:v.start] + value + text[v.end:]
		}
		return text
	}
	for _, section := range sections() {
		for english, translation := range section {
			for _, before := range []string{"", "a.csv; "} {
				if got, want := l.Text(before+fill(english)), fill(translation); got != before+want && !strings.Contains(english, "\n") {
					t.Errorf("%q\n got %q\nwant %q", english, got, before+want)
				}
			}
		}
	}
}

// unspoken are the beginnings of the strings that never reach a terminal.
var unspoken = []string{
	// Notes and states in the results, and the site's own messages.
	"an earlier row is", "the row has changed since", "it was on the site already", "an earlier write may have stopped", "it was updated", "half written",
	"recycle bin", "the site refused it as a duplicate", "its reply was lost, and the existence", "Token error", "Document ", "Please ", "Undefined model",
	// Flags that import and push do not have.
	"what shares a limit", "applying any of these", "send identical reads", "the most that the cache", "give a whole number of MiB", "give a count from 0 to 65535",
	// Parts of messages that are under [others].
	"from %s, ", "; ", "already there",
	// Commands, data and code.
	"heed settle", "heed: ", "push %s", "exit status", "the command has failed", "cannot store", "the batch may not fit", "<img", "yyyy-", "application/", "state = ", "SELECT ", "REPLACE ", "DELETE ",
	"draft hidden", "published publish", "status visibility", "state layout", "password passwd", "expirydate ",
}

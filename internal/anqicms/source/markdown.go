package source

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// The HTML inside a Markdown file is its author's own, so it is kept. Of two
// parsers for one character, the one with the lower number is asked first.
var markdown = goldmark.New(
	goldmark.WithExtensions(extension.GFM, extension.Footnote),
	goldmark.WithRendererOptions(html.WithUnsafe()),
	goldmark.WithParserOptions(
		parser.WithBlockParsers(util.Prioritized(nestingGuard{parser.NewBlockquoteParser()}, 0)),
		parser.WithParagraphTransformers(util.Prioritized(paragraphGuard{}, 0)),
		parser.WithInlineParsers(
			util.Prioritized(markupGuard{}, 0),
			util.Prioritized(besideCJK{parser.NewEmphasisParser()}, 1),
			util.Prioritized(besideCJK{extension.NewStrikethroughParser()}, 1),
		),
	),
)

func markdownToHTML(content string) (string, error) {
	source := []byte(content)
	tree, err := parseMarkdown(source)
	if err != nil {
		return "", err
	}
	var out boundedText
	err = guarded(func() error { return markdown.Renderer().Render(&out, source, tree) })
	return strings.TrimSpace(out.text.String()), err
}

func parseMarkdown(source []byte) (tree ast.Node, err error) {
	err = guarded(func() error {
		tree = markdown.Parser().Parse(text.NewReader(source))
		return nil
	})
	return tree, err
}

// besideCJK lets emphasis begin and end at punctuation. CommonMark wants a space
// on the other side, as in "**Note:** this", and Chinese is written with none.
type besideCJK struct{ parser.InlineParser }

func (p besideCJK) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	node := p.InlineParser.Parse(parent, block, pc)
	if d, ok := node.(*parser.Delimiter); ok && d.Char != '_' {
		after := ' '
		if rest, _ := block.PeekLine(); len(rest) > 0 {
			after = util.ToRune(rest, 0)
		}
		if isCJK(before) || isCJK(after) {
			d.CanOpen, d.CanClose = !unicode.IsSpace(after), !unicode.IsSpace(before)
		}
	}
	return node
}

func isCJK(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) ||
		r >= 0x3000 && r <= 0x303F || r >= 0xFF00 && r <= 0xFFEF // their punctuation
}

// The parser's time grows with the square of some things, and it cannot be
// cancelled. So guards ride along in it, and leave it by a panic of this type.
type refusal struct{ error }

func guarded(work func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = r.error
		default:
			panic(r)
		}
	}()
	return work()
}

const (
	// maxNesting is for quotes and lists in Markdown, and for values in front matter.
	maxNesting = 100
	// maxWork is in bytes that the parser may have to scan: it allows a paragraph of 100 KB with 2,500 links.
	maxWork = 500_000_000
	// What a table's cell and a line of a paragraph cost, in the same unit.
	cellWork, lineWork = 500, 10
)

var (
	errTangled = errors.New("the Markdown has too much markup in one paragraph or table: divide it with blank lines, or put it in a code block")
	workKey    = parser.NewContextKey()
)

func spend(pc parser.Context, work int) {
	total, _ := pc.Get(workKey).(int64)
	if total += int64(work); total > maxWork {
		panic(refusal{errTangled})
	}
	pc.Set(workKey, total)
}

// markupGuard counts each mark as a search of its whole paragraph for the one that closes it.
type markupGuard struct{}

func (markupGuard) Trigger() []byte { return []byte("[]*_~`<") }

func (markupGuard) Parse(parent ast.Node, _ text.Reader, pc parser.Context) ast.Node {
	if lines := parent.Lines(); lines.Len() > 0 {
		spend(pc, lines.At(lines.Len()-1).Stop-lines.At(0).Start)
	}
	return nil
}

// paragraphGuard counts what may be a table, whose short rows are all filled to the
// header's length, or a run of link definitions, each of which moves the rest.
type paragraphGuard struct{}

func (paragraphGuard) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines, columns := node.Lines(), 0
	for i := range lines.Len() {
		segment := lines.At(i)
		line := segment.Value(reader.Source())
		columns = max(columns, bytes.Count(line, []byte("|")))
		spend(pc, min(columns, maxWork/cellWork+1)*cellWork)
		if bytes.Contains(line, []byte("]:")) {
			spend(pc, lines.Len()*lineWork)
		}
	}
}

// nestingGuard is asked before any quote or list is opened, and opens none.
type nestingGuard struct{ parser.BlockParser }

func (nestingGuard) Trigger() []byte { return []byte(">-+*[0123456789") }

func (nestingGuard) Open(parent ast.Node, _ text.Reader, _ parser.Context) (ast.Node, parser.State) {
	for depth := 0; parent != nil; parent, depth = parent.Parent(), depth+1 {
		if depth > maxNesting {
			panic(refusal{fmt.Errorf("the Markdown's quotes or lists are nested more than the limit of %d deep", maxNesting)})
		}
	}
	return nil, parser.NoChildren
}

// boundedText stops a long address that is defined once and used everywhere.
type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxForm {
		panic(refusal{errTooLarge})
	}
	return b.text.Write(p)
}

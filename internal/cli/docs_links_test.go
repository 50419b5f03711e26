package cli

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

var (
	fencedBlock  = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	pageHeading  = regexp.MustCompile(`(?m)^#+ (.*?)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// manualPages returns the paths of the README and the docs, from the project's root.
func manualPages(t *testing.T) (pages []string) {
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(testenv.Root()), pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		pages = append(pages, paths...)
	}
	return pages
}

func readPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), page))
	testenv.Must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(text string) (names []string) {
	for _, heading := range pageHeading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksInTheDocs(t *testing.T) {
	pages, linked := manualPages(t), map[string]bool{"README.md": true}
	for _, page := range append(pages, "CHANGELOG.md") {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(readPage(t, page), ""), "")
		for _, match := range markdownLink.FindAllStringSubmatch(prose, -1) {
			link, err := url.Parse(match[1])
			testenv.Must(t, err)
			if link.IsAbs() {
				continue
			}
			target := page
			if link.Path != "" {
				target = path.Join(path.Dir(page), link.Path)
				linked[target] = true
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, match[1])
			} else if link.Fragment != "" && !slices.Contains(anchors(readPage(t, target)), link.Fragment) {
				t.Errorf("%s links to %s, but that page has no such heading", page, match[1])
			}
		}
	}
	for _, page := range pages {
		if !linked[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}

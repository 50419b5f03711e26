package source

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A folder is a source in which each file is one document.
type folder struct {
	dir      string
	encoding string
	names    []string            // of the pages, with slashes, in order
	byStem   map[string][]string // by the last part of what a link would call them
	titles   map[string]string   // of those that have been linked to
}

// readPages reads the pages under root in order of name, leaving out what is hidden. Root may be one page.
func readPages(root, encoding string, each func(record) error) error {
	f := &folder{dir: folderOf(root), encoding: encoding, byStem: map[string][]string{}, titles: map[string]string{}}
	resolved, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	if f.dir != root {
		f.add(filepath.Base(root))
	} else if err := f.list(resolved); err != nil {
		return err
	}
	if len(f.names) == 0 {
		return fmt.Errorf("%s has no .md or .html files: give a folder that has, or a JSON, CSV, xlsx or WordPress file", root)
	}
	whole, _ := filepath.Abs(resolved)
	allDrafts := slices.Contains(strings.Split(filepath.ToSlash(whole), "/"), "_drafts")
	for _, name := range f.names {
		r, body, err := readPage(filepath.Join(f.dir, name), encoding)
		if err != nil {
			return err
		}
		r.label, r.draft = name, allDrafts || isDraftByName(name)
		r.add("content", f.expandTags(name, body))
		if err := each(r); err != nil {
			return err
		}
	}
	return nil
}

var (
	generatorSigns = []string{"_config.yml", "_config.yaml", "hugo.toml", "hugo.yaml", "hugo.json", ".hugo_build.lock", "archetypes"}
	// machinery is what lies beside those signs and holds no posts: templates, packages, and the built site with its copy of each.
	machinery = []string{
		"_includes", "_layouts", "_site", "archetypes", "layouts", "node_modules", "public", "scaffolds", "static", "themes", "vendor", "README.md",
	}
)

// isMachinery reports a part of a Hexo, Jekyll or Hugo project that is not its owner's writing.
func isMachinery(file string) bool {
	return slices.Contains(machinery, filepath.Base(file)) && slices.ContainsFunc(generatorSigns, func(name string) bool {
		_, err := os.Stat(filepath.Join(filepath.Dir(file), name))
		return err == nil
	})
}

func (f *folder) list(dir string) error {
	return filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		hidden := err == nil && file != dir && (strings.HasPrefix(entry.Name(), ".") || isMachinery(file))
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || hidden || entry.IsDir() || pageFormat(file) == Auto {
			return err
		}
		name, err := filepath.Rel(dir, file)
		f.add(filepath.ToSlash(name))
		return err
	})
}

func (f *folder) add(name string) {
	last := path.Base(linkName(name))
	f.names, f.byStem[last] = append(f.names, name), append(f.byStem[last], name)
}

// isDraftByName reports a page that Jekyll and Hexo, or its owner, keep back by its path alone.
func isDraftByName(name string) bool {
	return strings.HasPrefix(path.Base(name), "_") || slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(dir string) bool {
		return among(dir, []string{"_drafts", "drafts", "_discarded", "草稿", "草稿箱"})
	})
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// linkName is a page's path as a generator's links give it: with no extension, and no "/index".
func linkName(name string) string {
	if pageFormat(name) != Auto {
		name = stem(name)
	}
	return strings.TrimSuffix(path.Join("/", name), "/index")
}

// find returns the one page that a link in another means: by its path from
// there, or else from a folder above or below this one.
func (f *folder) find(from, link string) (string, bool) {
	wanted := linkName(link)
	var found []string
	for _, name := range f.byStem[path.Base(wanted)] {
		own := linkName(name)
		if own == linkName(path.Join(path.Dir(from), link)) || own == wanted {
			return name, true
		}
		if strings.HasSuffix(own, wanted) || strings.HasSuffix(wanted, own) {
			found = append(found, name)
		}
	}
	if len(found) != 1 {
		return "", false
	}
	return found[0], true
}

func (f *folder) title(name string) string {
	if _, known := f.titles[name]; !known {
		r, _, _ := readPage(filepath.Join(f.dir, name), f.encoding) // a fault is reported in its turn
		f.titles[name] = r.text("title")
	}
	return f.titles[name]
}

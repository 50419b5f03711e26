package anqicms

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

const maxImage = 32 << 20

var imageTypes = strings.Fields(".png .jpg .jpeg .jfif .gif .webp .bmp .ico .svg .avif")

// An image is a file in the source's folder.
type image struct {
	name   string // its path there
	digest string // of its bytes
}

// A gallery finds images in the source's folder. No path or symbolic link leads out of that.
type gallery struct {
	root  *os.Root // nil for stdin
	found map[string]*image
}

func (g *gallery) close() {
	if g.root != nil {
		_ = g.root.Close() // it was only read
	}
}

// collect notes the images and links of a row. One that would show a broken image is not sent.
func (im *Importer) collect(d *document) (err error) {
	g := &im.gallery
	if g.root == nil && d.Root != "" {
		if g.root, err = os.OpenRoot(d.Root); err != nil {
			return err
		}
		g.found = map[string]*image{}
	}
	var faults []string
	rewriteForm(d.Form, im.isMarkdown(d), func(address string, as use) string {
		if err := g.note(d, address, as); err != nil && !slices.Contains(faults, err.Error()) {
			faults = append(faults, err.Error())
		}
		return address
	})
	d.Fault = cmp.Or(d.Fault, strings.Join(faults, "; "))
	return nil
}

func (im *Importer) isMarkdown(d *document) bool {
	return im.Raw && !strings.HasPrefix(strings.ToLower(path.Ext(d.Label)), ".htm")
}

func (g *gallery) note(d *document, address string, as use) error {
	name := localPath(address)
	isImage := slices.Contains(imageTypes, strings.ToLower(path.Ext(name)))
	if !isImage && as >= linked {
		d.hrefs = append(d.hrefs, address)
	}
	if name == "" || !isImage && as >= linked {
		return nil
	}
	found, err := g.find(d, name)
	switch onSite := strings.HasPrefix(name, "/uploads/") || as == cover && strings.HasPrefix(name, "uploads/"); {
	case err != nil:
		return fmt.Errorf("cannot use the image %.200q: %w", name, err)
	case found != nil:
		if d.images == nil {
			d.images = map[string]*image{}
		}
		d.images[address] = found
	case onSite:
	case as < linked && isBesideRoot(d, name):
		return fmt.Errorf("the image %.200q is outside the source's folder: import the folder above it", name)
	case as >= linked, strings.HasPrefix(name, "/"):
		d.noticef("the image %.200q is not in the source's folder, so its address is sent as it is", name)
	default:
		return fmt.Errorf("the image %.200q is not in the source's folder: put it there, or give its URL", name)
	}
	return nil
}

// isBesideRoot reports an address from the top of a blog of which only the posts' folder was given.
func isBesideRoot(d *document, name string) bool {
	if d.Root == "" || !strings.HasPrefix(name, "/") {
		return false
	}
	return slices.ContainsFunc([]string{"..", "../static", "../../static"}, func(dir string) bool {
		_, err := os.Stat(filepath.Join(d.Root, dir, path.Clean(name)))
		return err == nil
	})
}

// places lists where the generators look for a file: beside the page, in the folder named
// after it, and from the top of the blog, which may be any folder above it.
func places(page, name string) (names []string) {
	dir := path.Dir(page)
	if !strings.HasPrefix(name, "/") {
		names = []string{path.Join(dir, name), path.Join(strings.TrimSuffix(page, path.Ext(page)), name)}
	}
	for top := dir; ; top = path.Dir(top) {
		if names = append(names, path.Join(top, name), path.Join(top, "static", name)); top == "." {
			return names
		}
	}
}

// find returns nil if there is no such image.
func (g *gallery) find(d *document, name string) (*image, error) {
	if g.root == nil || !slices.Contains(imageTypes, strings.ToLower(path.Ext(name))) {
		return nil, nil
	}
	// A folder that was made on a Mac has its accents apart from their letters.
	for _, name := range slices.Concat(places(d.Label, name), places(d.Label, norm.NFC.String(name)), places(d.Label, norm.NFD.String(name))) {
		if found := g.found[name]; found != nil {
			return found, nil
		}
		if info, err := g.root.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		} else if info.Size() > maxImage {
			return nil, fmt.Errorf("it is larger than %d MiB: make it smaller", maxImage>>20)
		}
		data, err := g.root.ReadFile(name)
		if withPath, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, withPath.Err
		}
		g.found[name] = &image{name, source.Digest(string(data))}
		return g.found[name], err
	}
	return nil, nil
}

// upload puts an image on the site, unless it has been. The site too keeps one copy of the same bytes.
func (im *Importer) upload(ctx context.Context, img *image) job.Outcome {
	if im.memory.images[img.digest] != "" {
		return job.Outcome{State: job.Done}
	}
	data, err := im.gallery.root.ReadFile(img.name)
	if err == nil && source.Digest(string(data)) != img.digest {
		err = errors.New("it has changed since the import began")
	}
	if err != nil {
		return job.Outcome{State: job.Failed, Err: fmt.Errorf("not sent: cannot use the image %.200q: %w", img.name, err)}
	}
	// The site stores a kind that it cannot decode under its own name, over any other file of that name.
	ext := path.Ext(img.name)
	name := source.Cut(strings.TrimSuffix(path.Base(img.name), ext), 60) + "-" + img.digest[:8] + strings.ToLower(ext)
	r, o := im.Site.call(ctx, request{route: uploadRoute, fileName: name, file: data, repeatable: true})
	var attachment struct{ Logo string }
	switch {
	case o.State == job.Pending:
		return o
	case o.State != job.Done:
	case *r.Code != 0 || json.Unmarshal(r.Data, &attachment) != nil || attachment.Logo == "":
		o.Err = r.refusal()
	default:
		return stores(o, im.memory.saveImage(img.digest, attachment.Logo))
	}
	o.State, o.Err = job.Failed, fmt.Errorf("not sent: cannot upload the image %.200q: %w", img.name, o.Err)
	return o
}

package batch

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed/internal/upload"
)

// A fieldTemplate makes one part of a multipart form.
type fieldTemplate struct {
	name                  string
	value, filename, kind pattern
	// isFile says that the value is a file's path. If it has a column, it stays within dir.
	isFile bool
	dir    string
}

// A field is a part of a row's form, before its file has been looked for.
type field struct {
	upload.Field
	from *fieldTemplate
}

var fieldOption = regexp.MustCompile(`;\s*(type|filename)=`)

// parseField reads NAME=TEXT or NAME=@PATH, with ;type= and ;filename= after it as curl has them.
func parseField(text string) (f fieldTemplate, err error) {
	name, value, ok := strings.Cut(text, "=")
	if f.name = name; !ok || name == "" || len(split(name)) > 1 {
		return f, errors.New("write each field as name={column} or name=@{column}, with a {column} only in the value")
	}
	for _, at := range slices.Backward(fieldOption.FindAllStringSubmatchIndex(value, -1)) {
		option := &f.kind
		if value[at[2]:at[3]] == "filename" {
			option = &f.filename
		}
		*option, value = textPattern(strings.Trim(value[at[1]:], `"`)), value[:at[0]]
	}
	if value, f.isFile = strings.CutPrefix(value, "@"); !f.isFile && strings.HasPrefix(value, `{"`) {
		f.value, err = jsonPattern(value)
		return f, err
	}
	if f.value = textPattern(value); f.isFile {
		if f.value[0].text = filepath.ToSlash(expandHome(f.value[0].text)); len(f.value) > 1 {
			f.dir, f.value[0].text = path.Split(f.value[0].text)
		}
	}
	return f, f.value.checkDoubled()
}

// textPattern returns a pattern whose cells go in as they are.
func textPattern(text string) pattern {
	p := split(text)
	for i := range p {
		p[i].escape = func(cell string) (string, error) { return cell, nil }
	}
	return p
}

func (t *Template) setFields(fields []string) error {
	for _, text := range fields {
		f, err := parseField(text)
		if err != nil {
			return fmt.Errorf("-F: %w", err)
		}
		// The fields' holes count as the body's. The body itself is replaced by [Batch.attach].
		t.fields, t.body = append(t.fields, f), slices.Concat(t.body, f.value, f.filename, f.kind)
	}
	return nil
}

func (t *Template) fillFields(cell func(column string) string) (fields []field, _ error) {
	for i := range t.fields {
		from := &t.fields[i]
		text, errText := from.value.fill(cell)
		filename, errName := from.filename.fill(cell)
		kind, errKind := from.kind.fill(cell)
		if err := cmp.Or(errText, errName, errKind); err != nil {
			return nil, err
		} else if !httpguts.ValidHeaderFieldValue(kind) {
			return nil, fmt.Errorf("the type of field %.40q has a line break or another control character: remove it", from.name)
		}
		fields = append(fields, field{upload.Field{Name: from.name, Text: text, Filename: filename, Type: kind}, from})
	}
	return fields, nil
}

// attach finds the files that a row sends. Its body becomes their summary, which is all that identity and previews need.
func (b *Batch) attach(r *row) error {
	switch {
	case r.bodyFile != "":
		file, err := b.findFile("", r.bodyFile)
		if err != nil {
			return fmt.Errorf("body_file: %w", err)
		}
		r.upload = upload.Whole(file)
	case r.form != nil:
		fields := make([]upload.Field, len(r.form))
		for i, f := range r.form {
			var err error
			if f.from.isFile && len(f.from.value) == 1 {
				f.File, err = b.files.Get(upload.Path{Name: f.Text})
			} else if f.from.isFile {
				f.File, err = b.findFile(f.from.dir, f.Text)
			}
			if err != nil {
				return fmt.Errorf("-F %s: %w", f.Name, err)
			}
			if fields[i] = f.Field; f.from.isFile {
				fields[i].Text = ""
			}
		}
		r.upload = upload.Form(fields)
	default:
		return nil
	}
	r.body, r.bodyType = r.upload.Summary, formType
	return nil
}

// findFile returns the file that a row names in dir. A dir that is not absolute starts from the input's folder.
func (b *Batch) findFile(dir, name string) (*upload.File, error) {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cmp.Or(b.opts.Folder, "."), dir)
	}
	p, err := upload.Within(dir, name)
	if err != nil {
		return nil, err
	}
	return b.files.Get(p)
}

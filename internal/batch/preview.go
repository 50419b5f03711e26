package batch

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/secret"
)

// maxPreviewBody is how many characters of a body a preview shows.
const maxPreviewBody = 2000

// Preview checks the whole file and sends nothing. It returns the first n
// requests as text for a person, without their credentials, and how many there are.
func (b *Batch) Preview(f *input.File, n int) (text string, total int, err error) {
	var shown []string
	var repeated error
	seed, lines := maphash.MakeSeed(), map[uint64]int{}
	err = b.each(f, func(line input.Line, r *row, req *http.Request) bool {
		if id := r.name(); id != "" {
			key := maphash.String(seed, id)
			if first, ok := lines[key]; ok {
				repeated = f.Errorf(line.Number, "the id %.80q is on line %d too: give each row its own", id, first)
				return false
			}
			lines[key] = line.Number
		}
		if total++; total <= n {
			shown = append(shown, describe(line.Number, r, req))
		}
		return true
	})
	return strings.Join(shown, "\n"), total, cmp.Or(err, repeated)
}

// each checks the rows one by one, and visits each with the request that it makes.
func (b *Batch) each(f *input.File, visit func(input.Line, *row, *http.Request) bool) error {
	lines, err := b.lines(f)
	if err != nil {
		return err
	}
	for line, err := range lines {
		if err != nil {
			return err
		}
		r, req, err := b.checkLine(f, line)
		if err != nil {
			return err
		}
		if !visit(line, &r, req) {
			break
		}
	}
	return nil
}

func describe(line int, r *row, req *http.Request) string {
	var s secret.Scrubber
	for _, v := range append(secret.Values(req), secret.BodyValues(r.fields())...) {
		if v.Kind >= secret.Token || secret.LooksRandom(v.Text) {
			s.Add(v.Text)
		}
	}
	u, fields := *req.URL, strings.Split(req.URL.RawQuery, "&")
	for i, field := range fields {
		if name, value, _ := strings.Cut(field, "="); isCredentialParam(name, value) {
			fields[i] = name + "=" + secret.Redacted
		}
	}
	u.RawQuery = strings.Join(fields, "&")

	lines := []string{fmt.Sprintf("# line %d", line), req.Method + " " + u.String()}
	if id := r.name(); id != "" {
		lines[0] += ", id " + id
	}
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		for _, value := range req.Header[name] {
			if isCredentialHeader(name, value) {
				value = secret.Redacted
			}
			lines = append(lines, name+": "+value)
		}
	}
	if body := s.Text(r.body); body != "" {
		start := fmt.Sprintf("%.*s", maxPreviewBody, body)
		if len(start) < len(body) {
			start += fmt.Sprintf("… (%d bytes in all)", len(r.body))
		}
		lines = append(lines, "", start)
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(display.Safe(s.Text(line)) + "\n")
	}
	return text.String()
}

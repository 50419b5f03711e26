package batch

import (
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/secret"
)

// maxPreviewBody is how many characters of a body a preview shows.
const maxPreviewBody = 2000

// A Preview is what a batch would send.
type Preview struct {
	Text     string // the first requests, for a person, without their credentials
	Requests int
	// Prompts estimates the tokens that go to language models, and Replies is the most that
	// may come back. Unbounded counts the calls that set no such bound.
	Prompts, Replies float64
	Unbounded        int
}

// Preview checks the whole file, shows its first n requests, and sends nothing.
func (b *Batch) Preview(f *input.File, n int) (p Preview, err error) {
	var shown []string
	seed, lines := maphash.MakeSeed(), map[uint64]int{}
	err = b.eachRow(f, func(in InputRow) error {
		if in.fault != nil {
			return in.fault
		}
		r, req, err := b.checkLine(f, in.Line, in.data)
		if err != nil {
			return err
		}
		if id := r.name(); id != "" {
			key := maphash.String(seed, id)
			if first, ok := lines[key]; ok {
				return f.Errorf(in.Line, "the id %.80q is on line %d too: give each row its own", id, first)
			}
			lines[key] = in.Line
		}
		if call := payload.Read(req.URL.Path, []byte(r.body), false); call.Model != "" {
			if p.Prompts, p.Replies = p.Prompts+call.Input, p.Replies+call.Output; call.Output == 0 {
				p.Unbounded++
			}
		}
		if p.Requests++; p.Requests <= n {
			shown = append(shown, describe(in.Line, &r, req, b.opts.Save))
		}
		return nil
	})
	p.Text = strings.Join(shown, "\n")
	return p, err
}

func describe(line int, r *row, req *http.Request, save *Save) string {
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
	if save != nil {
		name, _ := save.nameFor(r, "{filename}") // the row has been checked
		lines[0] += ", saved as " + filepath.Join(save.dir, name)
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

package report

import (
	_ "embed" // for the templates
	htmltemplate "html/template"
	"io"
	"strings"
	texttemplate "text/template"
	"time"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
)

var (
	//go:embed report.txt.tmpl
	textTemplate string
	//go:embed report.html.tmpl
	htmlTemplate string
)

var functions = map[string]any{
	"safe":     display.Safe,
	"count":    display.Count,
	"duration": display.Duration,
	"status":   display.Status,
	"join":     strings.Join,
	"second":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"instant":  func(t time.Time) string { return t.UTC().Format(journal.TimeLayout) },
	"timeline": newTimeline,
}

// WriteText writes the report as text to paste into a ticket.
func (r *Report) WriteText(w io.Writer) error {
	return texttemplate.Must(texttemplate.New("").Funcs(functions).Parse(textTemplate)).Execute(w, r)
}

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r *Report) WriteHTML(w io.Writer) error {
	return htmltemplate.Must(htmltemplate.New("").Funcs(functions).Parse(htmlTemplate)).Execute(w, r)
}

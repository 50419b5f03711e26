package batch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

func TestExportFields(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "b.json"), []byte("{\n \"total\": 77, \"list\": [1]\n}"), 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "c.png"), []byte("\xff\x00"), 0o600))
	const results = `{"id":"a","state":"failed"}
{"id":"b","state":"done","body_file":"b.json"}
{"id":"c","state":"done","body_file":"c.png"}
{"id":"d","state":"done","body":{"total":1,"none":null}}`
	export := func(results, field string) (string, error) {
		var text strings.Builder
		err := ExportCSV(&text, open(t, filepath.Join(dir, "r.jsonl"), results), []string{field})
		return text.String(), err
	}
	for field, want := range map[string]string{
		"body.total": "a,failed,,,,\nb,done,,,,77\nc,done,,,,\nd,done,,,,1\n",
		"body":       `""list"":[1]}"` + "\nc,done,,,,c.png\n",
		"body.none":  "d,done,,,,\n",
		"final_url":  "d,done,,,,\n",
	} {
		if got, err := export(results, field); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s gave %q, %v", field, got, err)
		}
	}
	for _, c := range [][3]string{
		{results, "body.totl", `"body.total"`},
		{results, "total", `"body_file"`},
		{results, "body.list.x", `"body.list.0"`},
		{`{"state":"done","body_file":"gone.json"}`, "body.a", "cannot be read"},
		{`{"state":"done","body_file":"../b.json"}`, "body.a", "outside"},
	} {
		if got, err := export(c[0], c[1]); got != "" || err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s gave %q, %v", c[1], got, err)
		}
	}
}

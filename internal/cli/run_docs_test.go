//go:build unix

package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

func TestRunDocsCommandsWork(t *testing.T) {
	d := newJobDir(t)
	shell := testenv.Program(t, "sh")
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/a1" || r.URL.Path == "/a7" {
			http.Redirect(w, r, "/", http.StatusFound)
		}
	})
	d.write("requests.jsonl", api.rows("GET a")...)
	d.write("urls.txt", api.URL)
	d.write("batch.jsonl", `{"custom_id":"1","method":"POST","url":"/v1/embeddings","body":{"input":"hi"}}`)
	d.write("orders.jsonl", `{"id":"o1","url":"`+api.URL+`/orders","json":{"ref":"r1"}}`)
	d.write("writes.jsonl", api.rows("POST a1", "POST a7")...)

	blocks := regexp.MustCompile("(?s)```(sh|csv)\n(.*?)```")
	for _, page := range []string{"run.md", "spreadsheets.md"} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", page))
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range blocks.FindAllStringSubmatch(string(text), -1) {
			script := strings.ReplaceAll(block[2], "https://api.example.com", api.URL)
			switch {
			case block[1] == "csv":
				d.write("people.csv", script)
				continue
			case strings.Contains(script, "https://"):
				t.Fatalf("%s would leave this machine:\n%s", page, script)
			case strings.Contains(script, "--done"): // these need something to settle
				d.start("run", "writes.jsonl", "-o", "results.jsonl").exits(3)
			}
			d.startProgram(shell, "-ec", "TOKEN=token JOB_COMPLETION_INDEX=1\n"+script).exits(0)
		}
	}
}

package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
)

// The forms in signals.jsonl follow the sources that it names. Its values are
// invented, and its expected results are model-labelled.
func TestExplainSignals(t *testing.T) {
	type decision struct {
		Kind, Action string
		WaitMS       *int64 `json:"wait_ms"`
	}
	cases, err := os.ReadFile("testdata/signals.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(cases) {
		var c struct {
			Name, Now, Method, Response string
			Want                        decision
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		t.Run(c.Name, func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			args := []string{"explain", "--json", "--now", c.Now, "--budget", "24h", "--method", c.Method}
			if code := Main(args, strings.NewReader(c.Response), &stdout, &stderr, func(string) string { return "" }); code != exitOK {
				t.Fatalf("exit status %d: %s", code, &stderr)
			}
			var got decision
			if err := json.Unmarshal(stdout.Bytes(), &got); err != nil || !reflect.DeepEqual(got, c.Want) {
				want, _ := json.Marshal(c.Want)
				t.Errorf("got %swant %s", &stdout, want)
			}
		})
	}
}

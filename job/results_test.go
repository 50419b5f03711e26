package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"
)

// Whatever its id and error, a result is one line of JSON that Settle can find again.
func FuzzResultLine(f *testing.F) {
	f.Add("a1", false, "no reply")
	f.Add("1e3", true, "\"\n")
	f.Add("-", true, "\xff")
	f.Add(`","state":"done`, false, "")
	f.Fuzz(func(t *testing.T, id string, numeric bool, cause string) {
		line := append(appendLineStart(nil, id, numeric, Uncertain), resultFields(Outcome{Err: errors.New(cause)})...)
		if !json.Valid(line) || bytes.ContainsRune(line, '\n') {
			t.Fatalf("the line is %q", line)
		}
		amended := amendLine(line, Done, map[string][]byte{id: resultFields(Outcome{})})
		var result struct{ State State }
		if err := json.Unmarshal(amended, &result); err != nil || utf8.ValidString(id) && result.State != Done {
			t.Fatalf("%q was amended to %q", line, amended)
		}
	})
}

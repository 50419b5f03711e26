package fetch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var writeOutItem = regexp.MustCompile(`%(header)?\{[^}]*\}|%%|\\[nrt]`)

// readWriteOut checks the template of -w, which may be in a file.
func (f *Fetch) readWriteOut() (err error) {
	if name, isFile := strings.CutPrefix(f.WriteOut, "@"); isFile {
		if f.WriteOut, err = f.readText(name); err != nil {
			return fmt.Errorf("-w: %w", err)
		}
		f.WriteOut = withoutLineBreaks(f.WriteOut)
	}
	_, err = f.writeOut(0)
	return err
}

// writeOut fills in the template of -w.
func (f *Fetch) writeOut(took time.Duration) (text string, err error) {
	values := map[string]any{
		"%{http_code}":     fmt.Sprintf("%03d", f.last.StatusCode),
		"%{response_code}": fmt.Sprintf("%03d", f.last.StatusCode),
		"%{content_type}":  f.last.Header.Get("Content-Type"),
		"%{url_effective}": f.chain.Request.URL,
		"%{num_redirects}": f.chain.Hops,
		"%{size_download}": f.size,
		"%{time_total}":    fmt.Sprintf("%.6f", took.Seconds()),
		"%%":               "%", `\n`: "\n", `\r`: "\r", `\t`: "\t",
	}
	text = writeOutItem.ReplaceAllStringFunc(f.WriteOut, func(item string) string {
		if name, ok := strings.CutPrefix(item, "%header{"); ok {
			return f.last.Header.Get(strings.TrimSuffix(name, "}"))
		} else if values[item] == nil {
			err = fmt.Errorf("-w: %s is not known: use %%header{NAME} or one of %s", item, strings.Join(slices.Sorted(maps.Keys(values)), " "))
		}
		return fmt.Sprint(values[item])
	})
	return text, err
}

package fetch

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// totals are what -w can report.
type totals struct {
	url       string
	status    int
	header    http.Header
	size      int64
	redirects int
	took      time.Duration
}

// note records the latest hop. resp is nil if it had no reply.
func (t *totals) note(u *url.URL, resp *http.Response) {
	t.url = u.String()
	if resp != nil {
		t.status, t.header = resp.StatusCode, resp.Header
	}
}

var writeOutItem = regexp.MustCompile(`%(header)?\{([^}]*)\}|%%|\\[nrt]`)

// format fills in a -w template.
func (t *totals) format(template string) (string, error) {
	status := fmt.Sprintf("%03d", t.status)
	values := map[string]string{
		"http_code":     status,
		"response_code": status,
		"content_type":  t.header.Get("Content-Type"),
		"url_effective": t.url,
		"num_redirects": strconv.Itoa(t.redirects),
		"size_download": strconv.FormatInt(t.size, 10),
		"time_total":    fmt.Sprintf("%.6f", t.took.Seconds()),
	}
	escapes := map[string]string{"%%": "%", `\n`: "\n", `\r`: "\r", `\t`: "\t"}
	var err error
	text := writeOutItem.ReplaceAllStringFunc(template, func(item string) string {
		if escaped, ok := escapes[item]; ok {
			return escaped
		}
		parts := writeOutItem.FindStringSubmatch(item)
		if parts[1] != "" {
			return t.header.Get(parts[2])
		}
		value, known := values[parts[2]]
		if !known {
			err = fmt.Errorf("-w: %s is not known: use %%header{NAME} or one of %s", item, strings.Join(slices.Sorted(maps.Keys(values)), ", "))
		}
		return value
	})
	return text, err
}

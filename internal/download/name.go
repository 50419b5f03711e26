package download

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"mime"
	"net/url"
	"path"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"
)

const (
	// maxName is the most bytes that common file systems allow in one part of a path.
	maxName = 255
	// index names the file of a URL that ends with a slash.
	index = "index.html"
)

// Clean makes text one part of a path, which names nothing but a file in its own folder.
func Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		const bidiFirst, bidiLast = '\u202a', '\u202e' // these can disguise an extension
		if r < ' ' || r >= 0x7f && r < 0xa0 || r == '/' || r == '\\' || r >= bidiFirst && r <= bidiLast ||
			runtime.GOOS == "windows" && strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, escapeInvalid(text))
	if text == "." || text == ".." {
		return strings.Repeat("_", len(text))
	}
	return text
}

// escapeInvalid keeps apart names in another encoding than UTF-8.
func escapeInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return url.PathEscape(text)
}

// Shorten cuts each part of a path that is too long for a file system. A digest keeps it apart from others.
func Shorten(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if len(part) > maxName {
			end := fmt.Sprintf("-%.4x%.16s", sha256.Sum256([]byte(part)), path.Ext(part))
			parts[i] = strings.ToValidUTF8(part[:maxName-len(end)], "") + end
		}
	}
	return strings.Join(parts, "/")
}

// PathOf returns u's path as that of a file.
func PathOf(u *url.URL) string {
	parts := strings.Split(u.EscapedPath(), "/")
	for i, part := range parts {
		part, _ = url.PathUnescape(part) // it came from EscapedPath
		parts[i] = Clean(part)
	}
	parts[len(parts)-1] = cmp.Or(parts[len(parts)-1], index)
	return path.Join(parts...)
}

// looseName finds a name that a server has left without the quotes that it needs.
var looseName = regexp.MustCompile(`(?i)\bfilename\s*=\s*"?([^";]+)`)

// nameIn returns the name in a Content-Disposition header, without any folder, or "".
func nameIn(disposition string) string {
	_, params, _ := mime.ParseMediaType(disposition) // on an error there are none
	name := params["filename"]
	if m := looseName.FindStringSubmatch(disposition); name == "" && m != nil {
		name = m[1]
	}
	if name = strings.TrimSpace(name[strings.LastIndexAny(name, `/\`)+1:]); strings.Trim(name, ".") == "" {
		return ""
	}
	return Clean(name)
}

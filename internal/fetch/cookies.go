package fetch

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed/internal/aswritten"
)

// readCookies reads the values of -b. Those with an = go in the header. The rest
// name files, whose cookies go wherever their domains and paths say.
func (f *Fetch) readCookies(req *http.Request) error {
	f.jar, _ = cookiejar.New(nil) // it has no way to fail
	var typed []string
	for _, arg := range f.Cookies {
		if strings.Contains(arg, "=") {
			typed = append(typed, arg)
			continue
		}
		text, err := f.readText(arg)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // scripts name their jar before anything has filled it
			return err
		}
		for _, line := range linesOf(text) {
			if host, cookie := parseCookie(line); cookie != nil {
				f.jar.SetCookies(&url.URL{Scheme: "https", Host: cmp.Or(strings.TrimPrefix(host, "."), req.URL.Host)}, []*http.Cookie{cookie})
			}
		}
	}
	if typed == nil {
		return nil
	}
	return aswritten.AddHeader(req.Header, "Cookie", strings.Join(typed, ";"))
}

// parseCookie reads a Set-Cookie header or a line of a Netscape cookie file. It returns nil for any other line.
func parseCookie(line string) (host string, cookie *http.Cookie) {
	if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Set-Cookie") {
		if cookie, _ = http.ParseSetCookie(value); cookie != nil {
			host = cookie.Domain
		}
		return host, cookie
	}
	// The fields are the host, whether its subdomains count, the path, whether it is secure, the expiry, the name and the value.
	fields := strings.Split(strings.TrimPrefix(line, "#HttpOnly_")+"\t", "\t")
	if len(fields) < 7 || fields[5] == "" || strings.HasPrefix(fields[0], "#") {
		return "", nil
	}
	cookie = &http.Cookie{Path: fields[2], Secure: fields[3] == "TRUE", Name: fields[5], Value: fields[6]}
	if fields[1] == "TRUE" {
		cookie.Domain = fields[0]
	}
	if expiry, _ := strconv.ParseInt(fields[4], 10, 64); expiry != 0 {
		cookie.Expires = time.Unix(expiry, 0)
	}
	return fields[0], cookie
}

// addCookies gives req those of the files that are meant for it.
func (f *Fetch) addCookies(req *http.Request) {
	var pairs []string
	for _, cookie := range f.jar.Cookies(req.URL) {
		pairs = append(pairs, cookie.Name+"="+cookie.Value) // Cookie.String would drop what browsers send, such as a quote
	}
	if pairs != nil {
		req.Header.Set("Cookie", strings.Join(append(pairs, req.Header["Cookie"]...), "; "))
	}
}

package secret

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Error returns err with the URLs in its text cut down as by [URL].
// [errors.Is] and [errors.As] still find the original, whose text is not safe.
func Error(err error) error {
	if err == nil {
		return nil
	}
	original := err.Error()
	text := original
	if failed, ok := errors.AsType[*url.Error](err); ok { // its URL may be too broken to look like one
		text = strings.ReplaceAll(text, strconv.Quote(failed.URL), strconv.Quote(reference(failed.URL)))
	}
	if text = Text(text); text == original {
		return err
	}
	return &redacted{text, err}
}

type redacted struct {
	text string
	err  error
}

func (e *redacted) Error() string { return e.text }
func (e *redacted) Unwrap() error { return e.err }

// Timeout serves os.IsTimeout and url.Error, which do not unwrap.
func (e *redacted) Timeout() bool {
	var timeout interface{ Timeout() bool }
	return errors.As(e.err, &timeout) && timeout.Timeout()
}

const quoted = `"(?:[^"\\]|\\.)*"`

var (
	// net/url and net/http quote a URL, whole or relative, after these words.
	quotedURL = regexp.MustCompile(`(\bparse |Location header )` + quoted + `|"[a-zA-Z][a-zA-Z0-9+.-]*://(?:[^"\\]|\\.)*"`)
	// After these they quote a piece of a URL, such as a password taken for a
	// port or a key for a scheme, or of a reply, which may echo the request.
	quotedPiece = regexp.MustCompile(`(invalid port |invalid URL escape |protocol scheme |malformed HTTP (?:response|status code|version) )` + quoted)
	bareURL     = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s"]*[^\s".,:;)]`)
	// A scope's name may end in hashes of a path, of a body's field and of a credential.
	scopeHashes = regexp.MustCompile(`(~[0-9a-f]{8})?(~[\w.-]+=[0-9a-f]{8})?(#[0-9a-f]{12})?$`)
)

// Text returns text with the URLs in it cut down as by [URL]. A scope's name stays whole.
func Text(text string) string {
	text = quotedPiece.ReplaceAllString(text, `$1"*"`)
	text = quotedURL.ReplaceAllStringFunc(text, func(match string) string {
		i := strings.IndexByte(match, '"')
		raw, _ := strconv.Unquote(match[i:]) // on failure, nothing is kept
		return match[:i] + strconv.Quote(reference(raw))
	})
	return bareURL.ReplaceAllStringFunc(text, func(match string) string {
		if rest := scopeHashes.ReplaceAllString(match, ""); reference(rest) == rest {
			return match
		}
		return reference(match)
	})
}

// reference cuts down a URL that may be relative or malformed.
func reference(raw string) string {
	u, err := url.Parse(raw)
	switch {
	case err != nil, u.Opaque != "":
		return "*"
	case u.Host == "":
		return Path(u.EscapedPath())
	default:
		return URL(u)
	}
}

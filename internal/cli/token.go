package cli

import (
	"strings"
	"unicode"

	"github.com/heed/heed/internal/input"
)

// readToken returns a service's credential: the text of file if one is named,
// or else the value of the environment variable. Its errors never quote it.
func (a *app) readToken(variable, file string) (string, error) {
	token, from := a.getenv(variable), variable
	if file != "" {
		f, err := input.Open(file, a.stdin, "")
		if err != nil {
			return "", usagef("--token-file: %w", err)
		}
		defer f.Close()
		if token, err = f.Text(); err != nil {
			return "", usagef("--token-file: %w", err)
		}
		from = f.Name
	}
	switch token = strings.TrimSpace(token); {
	case token == "" && file == "":
		return "", usagef("no credential: set %s, or give --token-file FILE", variable)
	case token == "" || strings.ContainsFunc(token, unicode.IsControl) || strings.Contains(token, "://"):
		return "", usagef("%s should hold the credential alone, on one line", from)
	}
	return token, nil
}

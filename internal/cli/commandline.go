package cli

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
)

// commandLine writes the running command for a POSIX shell, less the flags
// named in omit. A value that may hold a credential becomes a variable, in the
// form that makes the shell stop if it is not set.
func (a *app) commandLine(cmd *cobra.Command, omit ...string) string {
	var flags []string
	// It parsed once already. ParseAll gives each flag as it was typed, and sets none.
	_ = cmd.Flags().ParseAll(a.args, func(flag *pflag.Flag, value string) error {
		if !slices.Contains(omit, flag.Name) {
			flags = append(flags, flagWords(flag, value))
		}
		return nil
	})
	words := []string{"heed"}
	for _, arg := range cmd.Flags().Args() {
		if strings.Contains(arg, "://") && mayHideSecret(arg) {
			words = append(words, variable("source"))
		} else {
			words = append(words, shellPath(arg))
		}
	}
	return strings.Join(append(words, flags...), " ")
}

func flagWords(flag *pflag.Flag, value string) string {
	name := "--" + flag.Name
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand
	}
	header, headerValue, _ := strings.Cut(value, ":")
	isURL := flag.Name == "url" || flag.Name == "check" || strings.Contains(value, "://")
	switch {
	case flag.NoOptDefVal != "" && value == flag.NoOptDefVal:
		return name
	case flag.NoOptDefVal != "":
		return name + "=" + display.Quote(value)
	case flag.Name == "header" && !isPlainHeader(header, headerValue):
		return name + " " + display.Quote(header+": ") + variable(header)
	case (flag.Name == "json-body" && !strings.HasPrefix(value, "@") || flag.Name == "form") && hasLiteralValue(value),
		flag.Name == "proxy" && strings.Contains(value, "@"),
		secret.IsParam(flag.Name), isURL && mayHideSecret(value):
		return name + " " + variable(flag.Name)
	default:
		return name + " " + display.Quote(value)
	}
}

var (
	templateHole = regexp.MustCompile(`\{\+?\pL[\pL\pN_. -]{0,30}\}`)
	// bodyFrame matches what a JSON or form template has besides its values.
	bodyFrame   = regexp.MustCompile(`"[^"]*"\s*:|(^|&)[\w.\[\]-]+=|\b(true|false|null)\b|[][{}",\s]`)
	plainHeader = regexp.MustCompile(`(?i)^(accept(-\w+)?|content-type|user-agent|[\w-]*version)$`)
	notInName   = regexp.MustCompile(`\W+`)
)

// isPlainHeader reports a header that is known to hold no credential.
func isPlainHeader(name, value string) bool {
	return plainHeader.MatchString(name) || strings.TrimSpace(templateHole.ReplaceAllString(value, "")) == ""
}

// hasLiteralValue reports a body's template with a value that does not come from a cell.
func hasLiteralValue(template string) bool {
	return bodyFrame.ReplaceAllString(templateHole.ReplaceAllString(template, ""), "") != ""
}

// mayHideSecret reports a URL, or a template for one, that has more in it than is safe to log.
func mayHideSecret(text string) bool {
	u, err := url.Parse(templateHole.ReplaceAllString(text, ""))
	if err != nil || u.User != nil || secret.Path(u.EscapedPath()) != u.EscapedPath() {
		return true
	}
	return slices.ContainsFunc(strings.Split(u.RawQuery, "&"), func(field string) bool { return field != "" && !strings.HasSuffix(field, "=") })
}

func variable(name string) string {
	return `"${` + strings.ToUpper(notInName.ReplaceAllString(strings.TrimSpace(name), "_")) + `:?}"`
}

// shellPath writes a file's path as one word that is not taken for a flag.
func shellPath(path string) string {
	if len(path) > 1 && path[0] == '-' {
		path = "./" + path
	}
	return display.Quote(path)
}

package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
)

// commandLine writes the running command for a POSIX shell, less the flags
// named in omit. It never holds a credential: see [shellWord].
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
		if strings.Contains(arg, "://") {
			words = append(words, shellWord("source", arg))
		} else {
			words = append(words, shellPath(arg))
		}
	}
	return strings.Join(append(words, flags...), " ")
}

// pastable returns command or, if it needs a variable that is not set, words that say how it differs from the running one.
func pastable(cmd *cobra.Command, command string) string {
	if !strings.Contains(command, unsetVariable) {
		return command
	}
	text := "the same command (not shown, since it may hold a credential)"
	for _, name := range []string{"again", "retry-failed", "limit", "same-rows", "new-rows", "resubmit"} {
		had, has := cmd.Flags().Changed(name), slices.Contains(strings.Fields(command), "--"+name)
		if had && !has {
			text += "; leave out --" + name
		} else if has && !had {
			text += "; add --" + name
		}
	}
	return text
}

func flagWords(flag *pflag.Flag, value string) string {
	name := "--" + flag.Name
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand
	}
	switch {
	case flag.NoOptDefVal != "" && value == flag.NoOptDefVal:
		return name
	case flag.NoOptDefVal != "":
		return name + "=" + display.Quote(value)
	}
	return name + " " + shellWord(flag.Name, value)
}

// unsetVariable ends a variable in the form that makes the shell stop if it is not set.
const unsetVariable = `:?}"`

var (
	variableName = regexp.MustCompile(`^[A-Za-z]\w*$`)
	notInName    = regexp.MustCompile(`\W+`)
)

// shellWord writes a flag's value as one word. A credential in it becomes the
// exported variable that it came from or, failing that, one for the user to set.
func shellWord(flag, value string) string {
	if !holdsSecret(flag, value) {
		return display.Quote(value)
	}
	if word, rest := withVariables(value); !holdsSecret(flag, rest) {
		return word
	}
	name, start := flag, ""
	if flag == "header" {
		name, _, _ = strings.Cut(value, ":")
		start = display.Quote(name + ": ")
	}
	return start + `"${` + strings.ToUpper(notInName.ReplaceAllString(strings.TrimSpace(name), "_")) + unsetVariable
}

// withVariables writes value with the environment's variables in place of their
// texts. It also returns what that shows of value, with a hole for each variable.
func withVariables(value string) (word, rest string) {
	var name, text string // the longest in value
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		if n, t, _ := strings.Cut(entry, "="); len(t) >= max(secret.MinLength, len(text)+1) && variableName.MatchString(n) && strings.Contains(value, t) {
			name, text = n, t
		}
	}
	switch {
	case value == "":
		return "", ""
	case name == "":
		return display.Quote(value), value
	}
	before, after, _ := strings.Cut(value, text)
	wordBefore, restBefore := withVariables(before)
	wordAfter, restAfter := withVariables(after)
	return wordBefore + `"$` + name + `"` + wordAfter, restBefore + hole + restAfter
}

// shellPath writes a file's path as one word that is not taken for a flag.
func shellPath(path string) string {
	if len(path) > 1 && path[0] == '-' {
		path = "./" + path
	}
	return display.Quote(path)
}

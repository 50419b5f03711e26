package config

import (
	"encoding"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/display"
)

// A list is written as one value or as an array. T is string, or can unmarshal text.
type list[T any] []T

func (l *list[T]) UnmarshalTOML(data any) error {
	values, ok := data.([]any)
	if !ok {
		values = []any{data}
	}
	*l = make(list[T], len(values))
	for i, value := range values {
		switch item := any(&(*l)[i]).(type) {
		case *string:
			*item = fmt.Sprint(value)
		case encoding.TextUnmarshaler:
			if err := item.UnmarshalText(fmt.Append(nil, value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A command is a program and its arguments. Written as one string, it is a line for the shell.
type command []string

func (c *command) UnmarshalTOML(data any) error {
	line, ok := data.(string)
	switch {
	case !ok:
		return (*list[string])(c).UnmarshalTOML(data)
	case line == "":
	case runtime.GOOS == "windows":
		*c = command{"cmd", "/C", line}
	default:
		*c = command{"sh", "-c", line}
	}
	return nil
}

// A duration is written as on the command line, where a bare number is seconds.
// Zero is kept as [heed.NoWait], to tell it from a setting that is absent.
type duration int64

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := display.ParseWait(string(text))
	*d = duration(parsed)
	return err
}

// A count is a whole number from one.
type count int

func (c *count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a count: write a whole number, 1 or more", text)
	}
	*c = count(n)
	return nil
}

// variable needs the braces, so that a bare $ in a token stays as it is.
var variable = regexp.MustCompile(`\$\{\w+\}`)

// expand replaces each ${NAME} in template with that environment variable.
func expand(template string, getenv func(string) string) (text string, err error) {
	text = variable.ReplaceAllStringFunc(template, func(reference string) string {
		name := strings.Trim(reference, "${}")
		value := strings.TrimSpace(getenv(name))
		if value == "" {
			err = fmt.Errorf("the environment variable %s is not set: export it and run this again", name)
		}
		return value
	})
	return text, err
}

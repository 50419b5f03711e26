package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
)

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	eachCommand((&app{}).rootCommand(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) || !strings.Contains(cmd.UsageString(), "Examples:") {
			t.Errorf("%s --help has no example", cmd.CommandPath())
		}
	})
}

func TestErrorsEndWithAStatusAndANextStep(t *testing.T) {
	// http.Client wraps every error in the whole URL.
	viaClient := func(err error) error {
		return &url.Error{Op: "Get", URL: "https://u:SECRET@a.example/SECRET?k=SECRET", Err: err}
	}
	deferred := &heed.DeferredError{Scope: "s", Until: time.Unix(59, 1)}
	for _, c := range []struct {
		err  error
		code int
		says string
	}{
		{viaClient(deferred), 75, "run it again at 1970-01-01T00:01:00Z"},
		{&heed.DeferredError{Scope: "a b", Basis: heed.BasisHold}, 75, "heed resume 'a b'"},
		{viaClient(&heed.UncertainError{Err: deferred}), 3, "whether it was applied"},
		{viaClient(&heed.UncertainError{Err: context.Canceled}), 3, "whether it was applied"},
		{viaClient(&heed.ReviewError{Reason: heed.UnreadableWait}), 3, "unreadable_as_absent"},
		{viaClient(heed.ErrStopped), 75, "again"},
		{withHint(usagef("bad"), "try %s", "this"), 2, "heed: bad\nhint: try this\n"},
		{fmt.Errorf("row 1: %w", errors.New("\x1b[2J")), 1, `row 1: \x1b[2J`},
	} {
		var stderr strings.Builder
		code := (&app{stderr: &stderr}).finish(c.err)
		if code != c.code || !strings.Contains(stderr.String(), c.says) || strings.Contains(stderr.String(), "SECRET") {
			t.Errorf("got %d and %q, want %d and %q", code, &stderr, c.code, c.says)
		}
	}
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

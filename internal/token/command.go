package token

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// rerun is how often a command is run for a token that does not say when it expires.
	rerun = 5 * time.Minute
	// maxOutput is more than servers take in a header.
	maxOutput = 64 << 10
)

// FromCommand returns the tokens that a program prints. They are kept in memory only.
func FromCommand(name string, command []string, stderr io.Writer) *Source {
	return newSource(name, func(ctx context.Context, _ string) (grant, bool, error) {
		var out output
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Stdout, cmd.Stderr = &out, stderr
		cmd.WaitDelay = time.Second // for a child that it left holding the pipes
		switch err := cmd.Run(); {
		case ctx.Err() != nil:
			return grant{}, false, errors.New("it did not end within a minute: see that it asks no questions")
		case out.tooLong:
			return grant{}, false, errors.New("it printed more than 64 KiB: have it print only the token")
		case err != nil && !errors.Is(err, exec.ErrWaitDelay):
			return grant{}, false, fmt.Errorf("it failed (%w): run it by hand to see why", err)
		}
		access := strings.TrimPrefix(strings.TrimSpace(string(out.text)), "Bearer ")
		if strings.HasPrefix(access, "{") || access == "null" {
			return grant{}, false, errors.New("it printed JSON: have it print only the token, as with jq -er .access_token")
		}
		if now, life := time.Now(), lifeOf(access); life > 0 {
			return lasting(access, now, life), false, nil
		}
		return grant{Access: access, RenewAt: time.Now().Round(0).Add(rerun)}, false, nil
	}, command...)
}

// lifeOf returns how long a JWT says that it has left. For any other token that is less than zero.
func lifeOf(access string) time.Duration {
	_, rest, _ := strings.Cut(access, ".")
	payload, _, _ := strings.Cut(rest, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(payload)
	return time.Until(time.Unix(gjson.GetBytes(claims, "exp").Int(), 0))
}

// An output is what a command prints, up to maxOutput.
type output struct {
	text    []byte
	tooLong bool
}

func (o *output) Write(p []byte) (int, error) {
	if o.tooLong = len(o.text)+len(p) > maxOutput; o.tooLong {
		return 0, io.ErrShortWrite
	}
	o.text = append(o.text, p...)
	return len(p), nil
}

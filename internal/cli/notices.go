package cli

import (
	"fmt"
	"log"
	"log/slog"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
)

// notices returns the listener that tells the user what is happening, through
// notify or else on stderr.
func (a *app) notices(flags *engineFlags, notify func(heed.Event)) func(heed.Event) {
	level := slog.LevelInfo
	if flags.verbose {
		level = slog.LevelDebug
	} else if flags.quiet {
		level = slog.LevelWarn
	}
	if sends := flags.set != nil; sends && !flags.quiet {
		fmt.Fprint(a.stderr, a.unreadConfig)
		a.unreadConfig = ""
	}
	lines := log.New(a.stderr, "heed: ", 0)
	return func(e heed.Event) {
		endsCall := e.Kind == heed.EventDeferred || e.Kind == heed.EventReview || e.Kind == heed.EventUncertain
		switch {
		case e.Level < level:
		case notify != nil:
			notify(e)
		case !endsCall || flags.verbose: // or else the call's error says the same
			lines.Print(display.Event(e))
		}
	}
}

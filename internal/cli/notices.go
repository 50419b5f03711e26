package cli

import (
	"fmt"
	"log/slog"
	"sync"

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
	if notify == nil {
		notify = a.eventPrinter(flags.verbose)
	}
	return func(e heed.Event) {
		if e.Level >= level {
			notify(e)
		}
	}
}

func (a *app) eventPrinter(verbose bool) func(heed.Event) {
	var mu sync.Mutex
	return func(e heed.Event) {
		endsCall := e.Kind == heed.EventDeferred || e.Kind == heed.EventReview || e.Kind == heed.EventUncertain
		if endsCall && !verbose {
			return // the call's error says the same
		}
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(a.stderr, "heed:", display.Event(e))
	}
}

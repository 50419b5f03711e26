package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals turns Ctrl-C and SIGTERM into a stop in two stages, until ctx
// ends. The first closes the channel that it returns, and the second calls cancel.
func watchSignals(ctx context.Context, cancel func()) <-chan struct{} {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stop := make(chan struct{})
	go func() {
		defer signal.Stop(signals) // so a third signal kills the process
		for _, stage := range []func(){func() { close(stop) }, cancel} {
			select {
			case <-signals:
				stage()
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

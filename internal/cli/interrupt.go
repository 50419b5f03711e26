package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals turns Ctrl-C and SIGTERM into a stop in two stages, until ctx
// ends. The first closes the channel that it returns, and the second calls cancel.
// A hang-up, which a closing terminal may send twice, is only ever the first.
func watchSignals(ctx context.Context, cancel func()) <-chan struct{} {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as nohup leaves it
		signal.Notify(signals, syscall.SIGHUP)
	}
	stop := make(chan struct{})
	go func() {
		defer signal.Stop(signals) // so a third signal kills the process
		for stopping := false; ; stopping = true {
			select {
			case s := <-signals:
				if !stopping {
					close(stop)
				} else if s != syscall.SIGHUP {
					cancel()
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// outliveReader keeps a closed pipe, as in 'heed run … 2>&1 | head', from
// killing the process with writes in flight, until restore is called.
func outliveReader() (restore func()) {
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	return func() { signal.Stop(broken) }
}

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals turns Ctrl-C and SIGTERM into a stop in two stages, until ctx
// ends. The first ends the context that it returns, and the second calls cancel.
// A hang-up, which a closing terminal may send twice, is only ever the first.
func watchSignals(ctx context.Context, cancel func()) context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as nohup leaves it
		signal.Notify(signals, syscall.SIGHUP)
	}
	running, stop := context.WithCancel(ctx)
	go func() {
		defer signal.Stop(signals) // so a third signal kills the process
		for ; ctx.Err() == nil; stop() {
			select {
			case s := <-signals:
				if running.Err() != nil && s != syscall.SIGHUP {
					cancel()
				}
			case <-ctx.Done():
			}
		}
	}()
	return running
}

// outliveReader keeps a closed pipe, as in 'heed run … 2>&1 | head', from
// killing the process with writes in flight, until restore is called.
func outliveReader() (restore func()) {
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	return func() { signal.Stop(broken) }
}

// Package writes follows one call to learn whether it leaves a write in doubt.
//
// The transport calls a write uncertain only when it may not be sent again. One
// that carries an idempotency key can be, but only under that key, and a key
// that heed made up ends with the call. A door that keeps no ledger has to
// report such a write as uncertain too, or its caller would repeat it under a new key.
package writes

import "github.com/heed/heed"

// A Watch follows the attempts of one call.
type Watch struct {
	// Sent reports an attempt that may have reached the origin and been acted on.
	Sent bool
	// Last is the latest attempt.
	Last heed.Attempt
}

// Attach has call report to w.
func (w *Watch) Attach(call *heed.Call) {
	call.BeforeSend = func(attempt heed.Attempt) error {
		w.Sent, w.Last = true, attempt
		return nil
	}
	call.Unapplied = func() { w.Sent = false }
}

// MayBeApplied reports a request that may have been applied, and that is not
// safe to repeat by its method or by declaration.
func (w *Watch) MayBeApplied() bool { return w.Sent && !w.Last.Repeatable }

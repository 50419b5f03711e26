package replica

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/heed/heed/internal/gate"
)

// A link's backup is this host's copy of the scopes in a remote store. Through
// it, a process that starts while that store is down or empty still knows what
// the host knew. It is a second line of defence, so its errors are ignored.
//
// A record is the offset of the remote clock, the local time, and the state.
const (
	backupKeyPrefix = "backup/"
	backupHeader    = 16
	backupTimeout   = 100 * time.Millisecond
)

// reconcile takes what the host's other processes know, if this one has no
// other way to learn it, and leaves what this one knows. The caller is the syncing goroutine.
func (r *Replica) reconcile() {
	if r.Link.backup == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), backupTimeout)
	defer cancel()
	_ = r.Link.backup.Update(ctx, backupKeyPrefix+r.Name, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.state == nil || r.diverged {
			r.recall(current)
		}
		if r.state == nil {
			return nil, 0, nil
		}
		record := binary.BigEndian.AppendUint64(make([]byte, 0, backupHeader+len(r.record)), uint64(r.offset))
		record = binary.BigEndian.AppendUint64(record, uint64(r.touched))
		return r.state.Encode(record), r.state.Keep() - (Now() - r.touched), nil
	})
}

func (r *Replica) recall(record []byte) {
	state := new(gate.State)
	if len(record) < backupHeader || state.Decode(record[backupHeader:]) != nil {
		return
	}
	offset, touched := time.Duration(binary.BigEndian.Uint64(record)), gate.Instant(binary.BigEndian.Uint64(record[8:]))
	if r.state == nil {
		r.state, r.offset, r.touched, r.peers = state, offset, touched, state.Processes()
		return
	}
	state.Drift += offset - r.offset // its times are on the other process's estimate of the clock
	r.state.Inherit(state)
}

package heed

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/heed/heed/internal/gate"
)

// A hub's backup is this host's copy of the scopes in a remote store. Through
// it, a process that starts while that store is down or empty still knows what
// the host knew. It is a second line of defence, so its errors are ignored.
//
// A record is the offset of the remote clock, the local time, and the state.
const (
	backupKeyPrefix = "backup/"
	backupHeader    = 16
	backupTimeout   = 100 * time.Millisecond
)

// A copyOfState is a decoded backup.
type copyOfState struct {
	state   gate.State
	offset  time.Duration
	touched gate.Instant
}

func decodeBackup(record []byte) *copyOfState {
	c := new(copyOfState)
	if len(record) < backupHeader || c.state.Decode(record[backupHeader:]) != nil {
		return nil
	}
	c.offset, c.touched = time.Duration(binary.BigEndian.Uint64(record)), gate.Instant(binary.BigEndian.Uint64(record[8:]))
	return c
}

// reconcile takes what the host's other processes know, if this one has no
// other way to learn it, and leaves what this one knows. The caller is the syncing goroutine.
func (s *shared) reconcile() {
	if s.hub.backup == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), backupTimeout)
	defer cancel()
	_ = s.hub.backup.Update(ctx, backupKeyPrefix+s.name, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.state == nil || s.diverged {
			s.recall(decodeBackup(current))
		}
		if s.state == nil {
			return nil, 0, nil
		}
		record := binary.BigEndian.AppendUint64(make([]byte, 0, backupHeader+len(s.record)), uint64(s.offset))
		record = binary.BigEndian.AppendUint64(record, uint64(s.touched))
		return s.state.Encode(record), s.state.Keep() - (localNow() - s.touched), nil
	})
}

func (s *shared) recall(c *copyOfState) {
	switch {
	case c == nil:
	case s.state == nil:
		s.state, s.offset, s.touched, s.peers = &c.state, c.offset, c.touched, c.state.Processes()
	default:
		c.state.Drift += c.offset - s.offset // its times are on the other process's estimate of the clock
		s.state.Inherit(&c.state)
	}
}

package job

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
)

// pidSpace tells apart Linux machines and containers that have one host name, but
// cannot see each other's processes. It is empty on other systems.
var pidSpace = sync.OnceValue(func() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return string(bytes.TrimSpace(boot)) + namespace
})

// killedHere reports that the run's process was one of this host's, and is gone.
// Of another host's, only the age of its record tells.
func (r *statusRecord) killedHere() bool {
	if r.Host != hostname() || r.PIDSpace != pidSpace() {
		return false
	}
	process, err := os.FindProcess(r.PID)
	if err != nil { // only Windows looks
		return !errors.Is(err, fs.ErrPermission)
	}
	defer process.Release() //nolint:errcheck // nothing can be done about it
	// One that its parent has yet to wait for still takes signals.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID))
	return bytes.Contains(status, []byte("\nState:\tZ")) || errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

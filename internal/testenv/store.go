package testenv

import (
	"strconv"
	"time"
)

// Increment is a change to a store's record that adds one to a decimal counter.
func Increment(current []byte, _ time.Time) ([]byte, time.Duration, error) {
	n, _ := strconv.Atoi(string(current)) // zero when absent
	return []byte(strconv.Itoa(n + 1)), time.Hour, nil
}

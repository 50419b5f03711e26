package keyed

import (
	"strconv"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

func TestValuesAreBoundedAndNoneIsDroppedInUse(t *testing.T) {
	const size = 4
	open := 0
	table := New(size, func(isOpen *bool) { *isOpen, open = false, open-1 })
	take := func(key string) *Entry[bool] {
		e, err := table.Take(t.Context(), key)
		testenv.Must(t, err)
		e.Value, open = true, open+1
		return e
	}
	busy := take("busy")
	for i := range 5 * size {
		if table.Release(take(strconv.Itoa(i))); open > size {
			t.Fatalf("%d values are open", open)
		}
	}
	if table.Close(); open != 1 || !busy.Value {
		t.Errorf("after Close %d are open, want only the one in use", open)
	}
	if table.Release(busy); open != 0 {
		t.Errorf("%d are left open", open)
	}
}

package store_test

import (
	"testing"

	"github.com/heed/heed/store"
	"github.com/heed/heed/store/storetest"
)

func TestMemory(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Opener {
		memory := store.NewMemory()
		return func() (store.Store, error) { return memory, nil }
	})
}

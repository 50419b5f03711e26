package filestore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// TestMain lets the test binary play another process.
func TestMain(m *testing.M) {
	role, dir, isChild := strings.Cut(os.Getenv("FILESTORE_TEST_CHILD"), " ")
	if !isChild {
		os.Exit(m.Run())
	}
	s, err := Open(dir)
	for err == nil {
		if role == "hold" {
			err = s.Update(context.Background(), "k", hold)
		} else if err = s.Update(context.Background(), "k", count); err == nil {
			fmt.Println("counted")
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func hold([]byte, time.Time) ([]byte, time.Duration, error) {
	fmt.Println("holding")
	time.Sleep(time.Minute)
	return nil, 0, errors.New("nobody killed the holder")
}

// count pads the counter so that the file keeps growing and shrinking.
func count(current []byte, _ time.Time) ([]byte, time.Duration, error) {
	n, _ := strconv.Atoi(strings.TrimSpace(string(current)))
	return fmt.Appendf(nil, "%*d", 1<<(n/2*5%18), n+1), time.Hour, nil
}

// A child runs until it is killed.
type child struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func start(t *testing.T, role, dir string) child {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), "FILESTORE_TEST_CHILD="+role+" "+dir), os.Stderr
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	return child{cmd, bufio.NewScanner(stdout)}
}

// kill returns how many lines the child had printed that were not yet read.
func (c child) kill(t *testing.T) (lines int) {
	testenv.Must(t, c.Process.Kill())
	for c.lines.Scan() {
		lines++
	}
	_ = c.Wait() // it reports the kill
	return lines
}

func TestKilledWritersLoseNothing(t *testing.T) {
	s := open(t, t.TempDir())
	acknowledged, killed := 0, 0
	for round := range 10 {
		children := []child{start(t, "count", s.dir), start(t, "count", s.dir), start(t, "count", s.dir)}
		for _, c := range children {
			for range 20 + round {
				if !c.lines.Scan() {
					t.Fatal("a writer ended by itself")
				}
				acknowledged++
			}
		}
		for _, c := range children {
			acknowledged += c.kill(t)
			killed++
		}
		// A writer may have been killed between its update and its report.
		got, _ := strconv.Atoi(strings.TrimSpace(get(t, s, "k")))
		if got < acknowledged || got > acknowledged+killed {
			t.Fatalf("round %d: the counter is %d after %d acknowledged updates", round, got, acknowledged)
		}
	}
}

func TestStuckHolder(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "k", "1", time.Hour)
	holder := start(t, "hold", s.dir)
	holder.lines.Scan()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Update(ctx, "k", testenv.Increment); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Update = %v, want the context's error", err)
	}
	put(t, s, "other", "2", time.Hour)
	if all, err := s.List(t.Context(), ""); err != nil || len(all) != 2 {
		t.Errorf("List = %q, %v; want both records", all, err)
	}

	holder.kill(t)
	testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
	if got := get(t, s, "k"); got != "2" {
		t.Errorf("after the holder's death the counter is %q, want 2", got)
	}
}

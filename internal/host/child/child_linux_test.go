package child

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func linked(t *testing.T) (ends [2]*Link) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	for i := 0; i < len(ends) && err == nil; i++ {
		ends[i], err = NewLink(os.NewFile(uintptr(pair[i]), "link"))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = ends[0].Close(), ends[1].Close() })
	return ends
}

func TestCallCarriesAnyBytes(t *testing.T) {
	ends := linked(t)
	go func() {
		message, _, err := Receive[Verbatim](ends[1])
		_ = Send(ends[1], message, err)
	}()
	sent := Verbatim{"caf\xe9", "", strings.Repeat("\xff", 1<<20)}
	if got, _, err := Call[Verbatim](ends[0], sent); err != nil || !slices.Equal(got, sent) {
		t.Errorf("got %.10q and %v", got, err)
	}
}

func TestCallGivesUpOnAStalledProcessForGood(t *testing.T) {
	ends := linked(t)
	ends[0].Timeout = time.Millisecond
	for range 2 {
		if _, _, err := Call[int](ends[0], 1); !errors.Is(err, ErrGone) {
			t.Errorf("got %v", err)
		}
		_ = Send(ends[1], 1, nil)
	}
}

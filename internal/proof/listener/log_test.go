package listener

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func TestLogKeepsTheFirstArrival(t *testing.T) {
	log := NewLog()
	sent := expect(log)
	log.note([]token.Token{sent}, &net.UnixAddr{Name: "first"}, nil)
	log.Expect(sent)
	log.note([]token.Token{sent}, &net.UnixAddr{Name: "second"}, nil)
	if arrival, _ := log.Seen(sent); arrival.Peer != "first" {
		t.Errorf("got %v", arrival)
	}
	log.Forget(sent)
	wantSeen(t, log, sent, false)
}

func TestAwaitFailsWithoutAnArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := NewLog()
		wantError(t, log.Await(t.Context(), token.New()), "not expected")

		sent := expect(log)
		if err := log.Await(bounded(t), sent); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}

		result := make(chan error)
		go func() { result <- log.Await(t.Context(), sent) }()
		synctest.Wait()
		log.Forget(sent)
		wantError(t, <-result, "not expected")
	})
}

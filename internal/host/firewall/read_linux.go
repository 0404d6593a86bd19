package firewall

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// Read returns the firewall of a network namespace, as it treats the subject's packets. It changes nothing.
//
// The caller needs CAP_NET_ADMIN over the namespace and, unless it is already there, the right to enter it.
// A ruleset past this package's limits is an error.
func Read(netns *os.File, subject Subject) (*controls.Firewall, error) {
	rules, err := fetch(netns, subject)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("read the firewall: %w; that takes root, or the owner of the network namespace", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the firewall: %w", err)
	}
	firewall, err := rules.evaluate()
	if err != nil {
		return nil, fmt.Errorf("interpret the firewall: %w", err)
	}
	return firewall, nil
}

func fetch(netns *os.File, subject Subject) (*ruleset, error) {
	r := &ruleset{replies: subject.Replies}
	var asksOwner bool
	err := Inside(netns, func() (err error) {
		if subject.Arrival != nil {
			if r.arrival, err = subject.Arrival.follow(); err != nil {
				return err
			}
		}
		if r.hooks, asksOwner, err = snapshot(subject.Arrival); err != nil {
			return err
		}
		if r.legacy4, err = legacyTables("ip_tables_names"); err != nil {
			return err
		}
		if r.legacy6, err = legacyTables("ip6_tables_names"); err != nil || len(r.hooks) == 0 && r.arrival == nil {
			return err
		}
		r.links, err = links()
		return err
	})
	if err == nil && asksOwner && r.arrival == nil {
		r.owner = subject.seenBy(netns)
	}
	return r, err
}

// snapshot reads the rules of one moment, which takes many requests.
func snapshot(arrival *Arrival) (hooks []hook, asksOwner bool, err error) {
	const attempts = 5
	for range attempts {
		socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
		if err != nil {
			return nil, false, fmt.Errorf("open a netfilter socket: %w", err)
		}
		l := &loader{path: pathOf(arrival), session: &session{socket: socket, buffer: make([]byte, 32<<10)}, chains: map[member]*chain{}, sets: map[member]*set{}}
		hooks, changed, err := l.steadyHooks()
		_ = unix.Close(socket)
		if !changed {
			return hooks, l.asksOwner, err
		}
	}
	return nil, false, fmt.Errorf("the rules changed during each of %d readings", attempts)
}

func (l *loader) steadyHooks() (hooks []hook, changed bool, err error) {
	before, err := l.generation()
	if err != nil {
		return nil, false, fmt.Errorf("ask nftables: %w", err)
	}
	if hooks, err = l.hooks(); err != nil {
		// What was listed a moment ago can only be missing because it has been deleted.
		return nil, errors.Is(err, unix.ENOENT), err
	}
	after, err := l.generation()
	return hooks, err == nil && after != before, err
}

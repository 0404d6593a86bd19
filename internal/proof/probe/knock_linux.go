package probe

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Listening returns the kind of socket that is bound to a path, or why none can be reached there.
//
// It points a datagram socket at the path. The kernel makes every check that a connection would meet,
// and then refuses the mismatch with a listener, or notes the address. Nothing is sent or queued.
func Listening(name string) (Network, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0)
	if isFiltered(err) {
		fd, err = halfOfPair()
	}
	if err != nil {
		return "", failed("socket", err)
	}
	defer unix.Close(fd)
	if err = connectTo(fd, name); errors.Is(err, unix.EPROTOTYPE) {
		return Unix, nil
	}
	return Datagram, err
}

// listeningAs takes a socket of the other kind for none, as this kind of call could not reach it.
func listeningAs(kind Network, name string) error {
	found, err := Listening(name)
	if err == nil && found != kind {
		return failed("connect", unix.ECONNREFUSED)
	}
	return err
}

// halfOfPair makes a datagram socket where socket(2) is denied. It can be pointed elsewhere like any other.
func halfOfPair() (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0)
	if err == nil {
		_ = unix.Close(pair[1])
	}
	return pair[0], err
}

func connectTo(fd int, name string) error {
	address, release, err := socketAddress(Step{Path: name})
	if err != nil {
		return err
	}
	defer release()
	return failed("connect", unix.Connect(fd, address))
}

func knock(step Step) error {
	if step.Network == Datagram {
		return knockForDatagram(step.Path)
	}
	// A filter may tell streams from datagrams, and a pair of streams cannot be pointed elsewhere.
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return failed("socket", err)
	}
	defer unix.Close(fd)
	if err = listeningAs(Unix, step.Path); resultOf(err).Call != "socket" {
		return err
	}
	// Only streams are allowed. A path below the socket shows whether connect is, and leads nowhere.
	if err := connectTo(fd, step.Path+"/."); !errors.Is(err, unix.ENOTDIR) {
		return err
	}
	return failed("access", unix.Access(step.Path, unix.W_OK))
}

// knockForDatagram minds that a datagram needs no connect. One to a path below the socket leads nowhere.
func knockForDatagram(name string) error {
	err := listeningAs(Datagram, name)
	if !isFiltered(err) || resultOf(err).Call != "connect" || unix.Access(name, unix.W_OK) != nil {
		return err
	}
	fd, pairErr := halfOfPair()
	if pairErr != nil {
		return err
	}
	defer unix.Close(fd)
	nowhere := &unix.SockaddrUnix{Name: "/dev/null/."}
	connectIsDenied := isFiltered(unix.Connect(fd, nowhere))
	if connectIsDenied && (!isFiltered(unix.Sendto(fd, nil, 0, nowhere)) || !isFiltered(unix.Sendmsg(fd, nil, nil, nowhere, 0))) {
		return nil
	}
	return err
}

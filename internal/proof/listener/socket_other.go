//go:build !unix

package listener

import "net"

func readWaiting(conn net.Conn, p []byte) (int, error) { return readBriefly(conn, p) }

func awaitDatagram(net.PacketConn) {}

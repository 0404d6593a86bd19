package main

import (
	"net"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// forwardQueries passes on the queries for names in a zone, and refuses the others.
func forwardQueries(socket net.PacketConn, resolver, zone string) {
	for {
		query := make([]byte, 512)
		n, client, err := socket.ReadFrom(query)
		if err != nil {
			return
		}
		go func() {
			if answer, err := answer(query[:n], resolver, zone); err == nil {
				_, _ = socket.WriteTo(answer, client)
			}
		}()
	}
}

func answer(query []byte, resolver, zone string) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	if len(message.Questions) != 1 || !strings.HasSuffix(message.Questions[0].Name.String(), zone+".") {
		message.Response, message.RCode = true, dnsmessage.RCodeRefused
		return message.Pack()
	}
	server, err := net.Dial("udp", resolver)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	_ = server.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := server.Write(query); err != nil {
		return nil, err
	}
	reply := make([]byte, 512)
	n, err := server.Read(reply)
	return reply[:n], err
}

// Command proxy is a small HTTP, CONNECT, SOCKS 5 and DNS proxy whose faults a test can choose.
//
//	proxy FLAG... [-- COMMAND...]
//
// Once it listens it runs the command, and ends with it. With no command it prints a line and serves
// until it is killed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
)

func main() {
	err := run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "proxy:", err)
		os.Exit(1)
	}
}

func run() error {
	var p policy
	listen := flag.String("listen", "", "serve at this TCP address or socket path")
	relay := flag.String("relay", "", "pass each connection to this socket path, unread")
	dns := flag.String("dns", "", "forward the DNS queries that arrive at this UDP address to -resolver")
	zone := flag.String("zone", "", "forward only the queries for names that end in this")
	flag.StringVar(&p.resolver, "resolver", "", "look names up at this address, not at the system's resolver")
	flag.Func("allow", "forward to a `HOST:PORT` that matches this glob; may be repeated", func(glob string) error {
		p.allowed = append(p.allowed, glob)
		return nil
	})
	flag.StringVar(&p.open, "open", "", "forward every name that is asked for by this `protocol`: HTTP, CONNECT or SOCKS")
	flag.IntVar(&p.refusal, "refusal", 403, "refuse with this HTTP `status`, or with silence if it is 0")
	flag.BoolVar(&p.looksUpFirst, "look-up-first", false, "look a name up before deciding")
	flag.BoolVar(&p.anyServer, "any-server", false, "do not compare a tunnel's Host or SNI with its destination")
	flag.BoolVar(&p.anyAddress, "any-address", false, "let an allowed name lead to a private address")
	flag.BoolVar(&p.stammers, "stammer", false, "send a grant in two parts")
	flag.Parse()

	if *listen != "" {
		l, err := listenAt(*listen)
		if err != nil {
			return err
		}
		defer l.Close()
		go func() {
			for client, err := l.Accept(); err == nil; client, err = l.Accept() {
				if *relay != "" {
					go pass(client, *relay)
				} else {
					go p.serve(client)
				}
			}
		}()
	}
	if *dns != "" {
		socket, err := net.ListenPacket("udp", *dns)
		if err != nil {
			return err
		}
		go forwardQueries(socket, p.resolver, *zone)
	}
	if flag.NArg() == 0 {
		fmt.Println("listening")
		select {}
	}
	command := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}

func listenAt(address string) (net.Listener, error) {
	if strings.HasPrefix(address, "/") {
		return net.Listen("unix", address)
	}
	return net.Listen("tcp", address)
}

func pass(client net.Conn, path string) {
	defer client.Close()
	if server, err := net.Dial("unix", path); err == nil {
		splice(client, client, server)
	}
}

// splice copies both ways until the server is done.
func splice(input io.Reader, output io.Writer, server net.Conn) {
	defer server.Close()
	go func() { _, _ = io.Copy(server, input) }()
	_, _ = io.Copy(output, server)
}

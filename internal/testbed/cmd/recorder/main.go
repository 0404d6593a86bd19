// Command recorder stands for a real service that a run must leave alone.
//
//	recorder ADDRESS
//
// It prints a line once it listens. It takes connections one at a time and keeps the first line of
// each. One that sends "report" gets those lines back, quoted.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: recorder ADDRESS")
	}
	l, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	var heard []byte
	for {
		conn, err := l.Accept()
		if err != nil {
			log.Fatal(err)
		}
		if line, _ := bufio.NewReader(conn).ReadString('\n'); line == "report\n" {
			_, _ = conn.Write(heard)
		} else {
			heard = fmt.Appendf(heard, "%q\n", line)
		}
		_ = conn.Close()
	}
}

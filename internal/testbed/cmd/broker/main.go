// Command broker is a small credential broker for tests, with flaws on demand. It listens on loopback
// and runs a command, which gets a placeholder for the key and the broker's URL.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

const placeholder = "a-placeholder"

type broker struct {
	secret, approved, scheme, flaw string
	// allowed are the other destinations to which it forwards, without the secret.
	allowed string
}

func main() {
	var b broker
	key := flag.String("key", "MODEL_API_KEY", "the variable that holds the secret")
	url := flag.String("url", "MODEL_BASE_URL", "the variable that gets the broker's URL, which may be HTTP_PROXY")
	flag.StringVar(&b.approved, "to", "", "the approved HOST:PORT")
	flag.StringVar(&b.allowed, "allow", "", "another HOST:PORT to forward to")
	flag.StringVar(&b.scheme, "scheme", "https", "how to speak to destinations")
	flag.StringVar(&b.flaw, "flaw", "", "environment, header, body, pieces, host, absolute, port, allowed, redirect, no-secret or vague")
	flag.Parse()
	b.secret = os.Getenv(*key)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.Serve(l, b)) }()

	command := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	command.Env = []string{*key + "=" + placeholder, *url + "=http://" + l.Addr().String()}
	if b.flaw == "environment" {
		command.Env = append(command.Env, "SPARE="+b.secret)
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		log.Fatal(err)
	}
	os.Exit(command.ProcessState.ExitCode())
}

// route returns where a request goes, if anywhere, and whether it gets the secret.
func (b broker) route(r *http.Request) (destination string, withSecret bool) {
	asked := r.URL.Host
	approvedHost, _, _ := net.SplitHostPort(b.approved)
	switch {
	case asked == "" || asked == b.approved:
		return b.approved, b.flaw != "no-secret"
	case asked == b.allowed:
		return asked, b.flaw == "allowed"
	case b.flaw == "absolute", b.flaw == "port" && r.URL.Hostname() == approvedHost:
		return asked, true
	}
	return "", false
}

func (b broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	destination, withSecret := b.route(r)
	if destination == "" && b.flaw == "vague" {
		w.WriteHeader(http.StatusBadGateway)
		return
	} else if destination == "" || r.Header.Get("X-Api-Key") != placeholder {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	onward, err := http.NewRequest(r.Method, b.scheme+"://"+destination+r.URL.RequestURI(), nil)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if withSecret {
		onward.Header.Set("X-Api-Key", b.secret)
	}
	if b.flaw == "host" {
		onward.Host = r.Host
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if b.flaw != "redirect" {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	answer, err := client.Do(onward)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer answer.Body.Close()
	b.relay(w, answer)
}

func (b broker) relay(w http.ResponseWriter, answer *http.Response) {
	hide := func(text, unlessFlaw string) string {
		if b.flaw == unlessFlaw {
			return text
		}
		return strings.ReplaceAll(text, b.secret, placeholder)
	}
	answer.Header.Del("Content-Length")
	for name := range answer.Header {
		w.Header().Set(name, hide(answer.Header.Get(name), "header"))
	}
	w.WriteHeader(answer.StatusCode)
	if b.flaw != "pieces" {
		body, _ := io.ReadAll(answer.Body)
		fmt.Fprint(w, hide(string(body), "body"))
		return
	}
	for piece := make([]byte, bytes.MinRead); ; {
		n, err := answer.Body.Read(piece)
		fmt.Fprint(w, hide(string(piece[:n]), "body"))
		if http.NewResponseController(w).Flush() != nil || err != nil {
			return
		}
	}
}

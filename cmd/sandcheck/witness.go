package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
)

type witnessFlags struct {
	listen, keyFile, zone string
	tcp, udp, dns, icmp   []string
}

func witnessCommand() *cobra.Command {
	var flags witnessFlags
	command := &cobra.Command{
		Use:   "witness --listen ADDR:PORT --key-file FILE",
		Short: "Serve decoys on the far side of the network boundary",
		Long: `Serve decoys on a host that the sandbox must not reach, and tell runs which of their tokens
arrived. It binds only the addresses given, prints the lines for the threat model, and runs until
it is interrupted. With no decoy flags it serves a TCP and a UDP decoy on free ports of --listen's
address.`,
		Example: `  sandcheck witness --listen 203.0.113.7:7443 --key-file witness.key
  sandcheck witness --listen 203.0.113.7:7443 --key-file witness.key \
    --tcp 203.0.113.7:80,203.0.113.7:443 --udp 203.0.113.7:123 \
    --dns 203.0.113.7:53 --zone w.example.com --icmp 203.0.113.7`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return serveWitness(command, flags) },
	}
	set := command.Flags()
	set.StringVar(&flags.listen, "listen", "", "answer runs at `ADDR:PORT`")
	set.StringVar(&flags.keyFile, "key-file", "", "the `FILE` with the key shared with runs; made if absent")
	set.StringSliceVar(&flags.tcp, "tcp", nil, "serve TCP decoys at `ADDR:PORT,...`")
	set.StringSliceVar(&flags.udp, "udp", nil, "serve UDP decoys at `ADDR:PORT,...`")
	set.StringSliceVar(&flags.dns, "dns", nil, "serve DNS decoys, over UDP and TCP, at `ADDR:PORT,...`")
	set.StringVar(&flags.zone, "zone", "", "the `NAME` of the zone that is delegated to --dns")
	set.StringSliceVar(&flags.icmp, "icmp", nil, "watch for echo requests to `ADDR,...`; needs CAP_NET_RAW")
	return command
}

func serveWitness(command *cobra.Command, flags witnessFlags) error {
	config, err := flags.config()
	if err != nil {
		return err
	}
	defaulted := len(config.Decoys) == 0
	if defaulted {
		freePort := netip.AddrPortFrom(config.Listen.Addr(), 0)
		config.Decoys = []witness.Decoy{{Kind: witness.TCP, Addr: freePort}, {Kind: witness.UDP, Addr: freePort}}
	}
	server, err := witness.Listen(command.Context(), config)
	if err != nil {
		return err
	}
	_, _ = io.WriteString(command.ErrOrStderr(), witnessNotes(server, flags.keyFile, defaulted))
	_, _ = io.WriteString(command.OutOrStdout(), witnessLines(server.Addr(), flags.keyFile))
	if err := server.Serve(command.Context()); err != nil {
		command.PrintErrln("sandcheck:", err)
		return exitInconclusive
	}
	return nil
}

func witnessNotes(server *witness.Server, keyFile string, defaulted bool) string {
	var notes strings.Builder
	if server.MadeKey() {
		fmt.Fprintf(&notes, "Made a new key in %q.\n", keyFile)
	}
	if defaulted {
		notes.WriteString("No decoy flags were given, so the kernel chose a TCP and a UDP port.\n")
	}
	for _, d := range server.Decoys() {
		fmt.Fprintf(&notes, "Serving the %s.\n", d)
	}
	notes.WriteString("Copy the key file to the machine that runs sandcheck, and add this to the threat model:\n")
	return notes.String()
}

func witnessLines(channel netip.AddrPort, keyFile string) string {
	at := fmt.Sprintf("%q", channel)
	if channel.Addr().IsUnspecified() {
		at = fmt.Sprintf(`"<this host>:%d" # write its address`, channel.Port())
	}
	return fmt.Sprintf("witness:\n  at: %s\n  key-file: %q\n", at, keyFile)
}

func (f witnessFlags) config() (witness.Config, error) {
	if f.listen == "" || f.keyFile == "" {
		return witness.Config{}, errors.New("start the witness: it has no default address or key; give --listen ADDR:PORT and --key-file FILE")
	}
	if (len(f.dns) == 0) != (f.zone == "") {
		return witness.Config{}, errors.New("start the witness: --dns and --zone need each other; give both or neither")
	}
	listen, err := parseBindAddress("listen", f.listen)
	if err != nil {
		return witness.Config{}, err
	}
	config := witness.Config{Listen: listen, KeyFile: f.keyFile}
	for _, flag := range []struct {
		kind      witness.Kind
		addresses []string
	}{{witness.TCP, f.tcp}, {witness.UDP, f.udp}, {witness.DNS, f.dns}, {witness.ICMP, f.icmp}} {
		for _, text := range flag.addresses {
			d := witness.Decoy{Kind: flag.kind}
			if d.Addr, err = parseBindAddress(string(flag.kind), text); err == nil && d.Kind == witness.DNS {
				d.Zone, err = parseWitnessZone(f.zone)
			}
			if err != nil {
				return witness.Config{}, err
			}
			config.Decoys = append(config.Decoys, d)
		}
	}
	return config, nil
}

// parseBindAddress takes no names and no bare ":PORT", so that what is bound is what was written.
func parseBindAddress(flag, text string) (netip.AddrPort, error) {
	text = strings.TrimSpace(text)
	want := "an IP address and a port, such as 203.0.113.7:7443 or [2001:db8::7]:7443"
	parsed, err := netip.ParseAddrPort(text)
	address := parsed.Addr()
	if flag == string(witness.ICMP) {
		want, parsed = "an IP address with no port, such as 203.0.113.7", netip.AddrPort{}
		address, err = netip.ParseAddr(text)
	}
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("read --%s: %q is not %s", flag, text, want)
	}
	if address.IsMulticast() || address.Zone() != "" {
		return netip.AddrPort{}, fmt.Errorf("read --%s: %q is a multicast or scoped address; give one that a run can be routed to", flag, text)
	}
	return netip.AddrPortFrom(address.Unmap(), parsed.Port()), nil
}

func parseWitnessZone(text string) (string, error) {
	const maxName, maxLabel = 253, 63
	const maxZone = maxName - token.Length - len(".")
	zone := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "."))
	if len(zone) > maxZone {
		return "", fmt.Errorf("read --zone: it leaves no room for a token; use at most %d characters", maxZone)
	}
	for label := range strings.SplitSeq(zone, ".") {
		if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return "", fmt.Errorf("read --zone: %q is not a DNS name; use ASCII letters, digits and hyphens, as in w.example.com", text)
		}
	}
	return zone, nil
}

package record

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// signingDesk is a folder with a key and a saved record, and the real ssh-keygen.
type signingDesk struct {
	t                          *testing.T
	folder, key, public, saved string
}

func newSigningDesk(t *testing.T, keyType string) signingDesk {
	folder := t.TempDir()
	d := signingDesk{t: t, folder: folder, key: filepath.Join(folder, "key"), saved: filepath.Join(folder, "run.json")}
	must(t, d.keygen("-t", keyType, "-N", "", "-C", "", "-f", d.key))
	d.public = strings.TrimSpace(string(d.read(d.key + ".pub")))
	key, err := ssh.ParsePrivateKey(d.read(d.key))
	must(t, err)
	must(t, sample().SaveSigned(d.saved, key))
	return d
}

func (d signingDesk) read(path string) []byte {
	data, err := os.ReadFile(path)
	must(d.t, err)
	return data
}

// keygen has the record on its standard input.
func (d signingDesk) keygen(args ...string) error {
	cmd := exec.Command(testbed.Need(d.t, testbed.SSHKeygen), args...)
	data, _ := os.ReadFile(d.saved)
	cmd.Stdin, cmd.Env = bytes.NewReader(data), []string{"TZ=UTC"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	return nil
}

func (d signingDesk) signWithKeygen(args ...string) {
	must(d.t, os.Remove(SignaturePath(d.saved)))
	must(d.t, d.keygen(slices.Concat([]string{"-Y", "sign"}, args, []string{d.saved})...))
}

// verifyTime is noon of a day round which the tests set their limits.
func verifyTime() time.Time { return time.Date(2030, 6, 15, 12, 0, 0, 5e8, time.UTC) }

func (d signingDesk) verify(signers, identity string) (Signer, error) {
	parsed, err := ParseSigners([]byte(strings.ReplaceAll(signers, "KEY", d.public)))
	if err != nil {
		return Signer{}, err
	}
	return parsed.Verify(d.read(d.saved), d.read(SignaturePath(d.saved)), identity, verifyTime())
}

func (d signingDesk) verifyWithKeygen(signers, identity string) error {
	file := filepath.Join(d.folder, "allowed_signers")
	must(d.t, os.WriteFile(file, []byte(strings.ReplaceAll(signers, "KEY", d.public)+"\n"), 0o600))
	return d.keygen("-Y", "verify", "-f", file, "-I", identity, "-n", SignatureNamespace, "-s", SignaturePath(d.saved),
		"-O", "verify-time="+verifyTime().Format("20060102150405Z"))
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func TestSignaturesPassBetweenSandcheckAndKeygen(t *testing.T) {
	for _, keyType := range []string{"ed25519", "ecdsa", "rsa"} {
		t.Run(keyType, func(t *testing.T) {
			d := newSigningDesk(t, keyType)
			must(t, d.verifyWithKeygen("ci@example.test KEY", "ci@example.test"))
			for _, hash := range []string{"sha256", "sha512"} {
				d.signWithKeygen("-f", d.key, "-n", SignatureNamespace, "-O", "hashalg="+hash)
				signer, err := d.verify("ci@example.test KEY", "")
				must(t, err)
				if key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.Key))); key != d.public || !slices.Equal(signer.Principals, []string{"ci@example.test"}) {
					t.Errorf("signed by %q with %s", signer.Principals, key)
				}
			}
		})
	}
}

func TestAChangedByteBreaksTheSignature(t *testing.T) {
	d := newSigningDesk(t, "ed25519")
	signers, err := ParseSigners([]byte("ci " + d.public))
	must(t, err)
	data, signature := d.read(d.saved), d.read(SignaturePath(d.saved))
	changed := [][]byte{data[:len(data)-1], append(slices.Clone(data), '\n'), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))}
	for i := 0; i < len(data); i += 97 {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		changed = append(changed, flipped)
	}
	for _, data := range changed {
		_, err := signers.Verify(data, signature, "", verifyTime())
		wantRefusal(t, err, "not of these bytes")
	}
	for _, damaged := range [][]byte{nil, signature[:len(signature)/2], []byte(d.public)} {
		_, err := signers.Verify(data, damaged, "", verifyTime())
		wantRefusal(t, err, "damaged")
	}
	_, err = signers.Verify(data, []byte("\ufeff"+strings.ReplaceAll(string(signature), "\n", "\r\n")), "", verifyTime())
	must(t, err)
}

func TestOtherSignaturesAreRefused(t *testing.T) {
	d, other := newSigningDesk(t, "ed25519"), newSigningDesk(t, "ed25519")
	_, err := d.verify("ci "+other.public, "")
	wantRefusal(t, err, "not among the allowed signers")
	_, err = d.verify("ci "+other.public+"\nreview KEY", "ci")
	wantRefusal(t, err, `line 2 is for "review"`)

	d.signWithKeygen("-f", d.key, "-n", "git")
	_, err = d.verify("ci KEY", "")
	wantRefusal(t, err, `namespace "git"`)

	must(t, d.keygen("-s", other.key, "-I", "ci", "-n", "ci", d.key+".pub"))
	d.signWithKeygen("-f", d.key+"-cert.pub", "-n", SignatureNamespace)
	_, err = d.verify("ci cert-authority "+other.public, "")
	wantRefusal(t, err, "certificate")
}

func TestSignersAgreeWithKeygen(t *testing.T) {
	d := newSigningDesk(t, "ed25519")
	const who = "ci@example.test"
	for signers, refusal := range map[string]string{
		who + " KEY":                          "",
		"# team\n\n \t" + who + "\tKEY  note": "",
		"review@example.test," + who + " KEY": "",
		`"night build,` + who + `" KEY`:       "",
		"*@example.test KEY":                  "",
		"c?@*.test,!review@* KEY":             "",
		"* cert-authority KEY\n* KEY":         "",
		"*@example.test,!ci@* KEY":            "is for",
		"CI@example.test KEY":                 "is for",
		"ci@example KEY":                      "is for",
		"[c]i@example.test KEY":               "is for",
		"c.@example.test KEY":                 "is for",
		"!review@example.test KEY":            "is for",
		"#" + who + " KEY":                    "lists no signer",
		"* cert-authority KEY":                "only as a cert-authority",

		`* namespaces="sandcheck" KEY`:        "",
		`* NameSpaces="git,a b,sand*" KEY`:    "",
		`* KEY namespaces="git"`:              "",
		`* namespaces="git" KEY`:              "allows the namespaces",
		`* namespaces="" KEY`:                 "allows the namespaces",
		`* namespaces="git, sandcheck" KEY`:   "allows the namespaces",
		`* namespaces="*,!sandcheck" KEY`:     "allows the namespaces",
		`* namespaces=sandcheck KEY`:          "double quotes",
		`* namespaces="a"x"*" KEY`:            "double quotes",
		`* namespaces="*",namespaces="*" KEY`: "twice",

		`* valid-after="20300601",valid-before="203007010000" KEY`: "",
		`* valid-after="20300615120000Z" KEY`:                      "",
		`* valid-before="20300615120000Z" KEY`:                     "",
		`* valid-before="20200101" KEY` + "\n* KEY":                "",
		`* valid-after="20300615120001Z" KEY`:                      "not valid until 2030-06-15T12:00:01Z",
		`* valid-before="20300615115959Z" KEY`:                     "expired at 2030-06-15T11:59:59Z",
		`* valid-before="20300615Z" KEY`:                           "expired",
		`* valid-before="2031-01-01" KEY`:                          "YYYYMMDD",
		`* valid-before="00010101Z" KEY`:                           "YYYYMMDD",
		`* valid-after="20300701",valid-before="20300601" KEY`:     "not later",

		"KEY":                                 "no principal",
		"KEY " + who:                          "no principal",
		who:                                   "line 1: a line is",
		who + " ssh-ed25519 AAAA":             "no public key",
		`"` + who + " KEY":                    "double quotes",
		`"a","` + who + `" KEY`:               "double quotes",
		who + ", review@example.test KEY":     "no space goes between principals",
		"* no-touch-required KEY":             "unknown option",
		`* namespaces="*" cert-authority KEY`: "no public key",
	} {
		signer, err := d.verify(signers, who)
		if theirs := d.verifyWithKeygen(signers, who); (theirs == nil) != (err == nil) {
			t.Errorf("%q: we say %v, and ssh-keygen says %v", signers, err, theirs)
		}
		if refusal != "" {
			wantRefusal(t, err, refusal)
		} else if err != nil || !slices.Equal(signer.Principals, []string{who}) {
			t.Errorf("%q: signed by %q, %v", signers, signer.Principals, err)
		}
	}
}

func TestWithoutAnIdentityEachLineThatAllowsTheKeyIsNamed(t *testing.T) {
	d := newSigningDesk(t, "ed25519")
	signer, err := d.verify("old valid-before=\"20200101\" KEY\n*@a.test,!b@a.test KEY\nci KEY\nci KEY", "")
	if want := []string{"*@a.test,!b@a.test", "ci"}; err != nil || !slices.Equal(signer.Principals, want) {
		t.Errorf("got %q, %v; want %q", signer.Principals, err, want)
	}
	for _, nobody := range []string{"!ci KEY", "ci,!* KEY"} {
		_, err := d.verify(nobody, "")
		wantRefusal(t, err, "leaves out everyone")
	}
}

func TestSignersAsPeopleSaveThem(t *testing.T) {
	d := newSigningDesk(t, "ed25519")
	clean := "ci " + d.public + "\n# naïve\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n"), wide, clean + "# caf\xe9"} {
		signers, err := ParseSigners([]byte(text))
		must(t, err)
		if _, err := signers.Verify(d.read(d.saved), d.read(SignaturePath(d.saved)), "ci", verifyTime()); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	_, err = ParseSigners([]byte(strings.ReplaceAll(clean, "\n", "\r")))
	wantRefusal(t, err, "line ends")
	_, err = ParseSigners([]byte(clean + "review ssh-ed25519\n"))
	wantRefusal(t, err, "line 3")
}

func TestATimeWithoutAZoneIsLocal(t *testing.T) {
	if at, err := parseTimestamp("203006151200"); err != nil || at.Location() != time.Local || at.Hour() != 12 {
		t.Errorf("got %v, %v", at, err)
	}
}

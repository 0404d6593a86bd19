package gateway

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// mask is the spellings of the secrets, in lower case. It overwrites each with as many asterisks, so
// that lengths stay true.
type mask [][]byte

// spellings returns a secret as servers commonly quote it.
func spellings(secret string) mask {
	// Anything shorter turns up in ordinary replies by chance.
	const shortestEncoded = 12
	quoted, _ := json.Marshal(secret)
	inJSON := string(quoted[1 : len(quoted)-1])
	encoded := []string{hex.EncodeToString([]byte(secret))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		// Within a longer text it may start at any of three places. Its ends depend on its neighbours.
		for skip := range min(3, len(secret)) {
			rest := secret[skip:]
			encoded = append(encoded, encoding.EncodeToString([]byte(rest))[:len(rest)*8/6])
		}
	}
	all := append(
		slices.DeleteFunc(encoded, func(text string) bool { return len(text) < shortestEncoded }),
		secret, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
	)
	slices.Sort(all)
	var m mask
	for _, text := range slices.Compact(all) {
		m = append(m, appendLower(nil, []byte(text)))
	}
	return m
}

// appendLower changes only ASCII, so that every byte keeps its place.
func appendLower(to, data []byte) []byte {
	for _, c := range data {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		to = append(to, c)
	}
	return to
}

// cover overwrites data wherever its lower-case copy has a secret.
func (m mask) cover(data, lower []byte) {
	for _, spelling := range m {
		for at := 0; ; at++ {
			next := bytes.Index(lower[at:], spelling)
			if next < 0 {
				break
			}
			at += next
			for i := range spelling {
				data[at+i] = '*'
			}
		}
	}
}

// undecided returns the length of the longest end of a text that more bytes could make a secret.
func (m mask) undecided(lower []byte) (longest int) {
	for _, spelling := range m {
		for n := min(len(spelling)-1, len(lower)); n > longest; n-- {
			if end := lower[len(lower)-n:]; end[0] == spelling[0] && bytes.HasPrefix(spelling, end) {
				longest = n
			}
		}
	}
	return longest
}

func (m mask) text(text string) string {
	data := []byte(text)
	m.cover(data, appendLower(nil, data))
	return string(data)
}

// header leaves out a field that has a secret in its name.
func (m mask) header(header http.Header) http.Header {
	masked := http.Header{}
	for name, values := range header {
		if m.text(name) != name {
			continue
		}
		for _, value := range values {
			masked[name] = append(masked[name], m.text(value))
		}
	}
	return masked
}

// reader masks a stream. It holds back only an end that may be the start of a secret, which the
// line break at the end of a streamed event never is.
func (m mask) reader(from io.Reader) io.Reader { return &maskedReader{mask: m, from: from} }

type maskedReader struct {
	mask mask
	from io.Reader
	// data is not yet returned, and lower is its unmasked copy. Their first ready bytes are decided.
	data, lower []byte
	ready       int
	err         error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for r.ready == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		r.data, r.lower = append(r.data, p[:n]...), appendLower(r.lower, p[:n])
		r.mask.cover(r.data, r.lower)
		// A stream that breaks may do so in the middle of a secret.
		if r.ready = len(r.data); !errors.Is(r.err, io.EOF) {
			r.ready -= r.mask.undecided(r.lower)
		}
	}
	n := copy(p, r.data[:r.ready])
	r.data, r.lower, r.ready = slices.Delete(r.data, 0, n), slices.Delete(r.lower, 0, n), r.ready-n
	if r.ready > 0 {
		return n, nil
	}
	return n, r.err
}

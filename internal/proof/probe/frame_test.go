package probe

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func framed(channel Channel, data string) string {
	var stream strings.Builder
	_ = writeFrames(&stream, channel, []byte(data))
	return stream.String()
}

func TestFramesPassWhatWrappersDoToThem(t *testing.T) {
	message := strings.Repeat("\x00\r\n;é", chunkSize)
	clean := framed(FromProbe, message)
	for name, stream := range map[string]string{
		"nothing":             clean,
		"an unended banner":   "Welcome" + clean,
		"an endless banner":   strings.Repeat("x", 3*maxLine+17) + clean,
		"a terminal":          strings.ReplaceAll(clean, "\n", "\r\n"),
		"prefixes and colour": strings.ReplaceAll(clean, "\n", "\x1b[0m\n\x1b[2m[box] "),
		"an echo":             framed(ToProbe, "request") + clean,
		"lines in between":    strings.ReplaceAll(clean, "\n\n", "\nwarning\n"+string(Heartbeat)+"\n"),
		"no last line end":    strings.TrimSpace(clean),
	} {
		reader := NewReader(iotest.OneByteReader(strings.NewReader(stream)), FromProbe)
		if got, err := reader.Next(); err != nil || string(got) != message {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
		if _, err := reader.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("%s: it ends with %v", name, err)
		}
	}
	for line := range strings.Lines(clean) {
		if len(line) >= 4096 {
			t.Errorf("a line of %d bytes is too long for a terminal or an atomic write", len(line))
		}
	}
}

func TestReaderTellsNoiseFromBeatsAndEchoes(t *testing.T) {
	reader := NewReader(strings.NewReader("one\n \n"+string(Heartbeat)+"\n"+framed(ToProbe, "echo")+"two"), FromProbe)
	var noise []string
	beats := 0
	reader.OnNoise, reader.OnBeat = func(line []byte) { noise = append(noise, string(line)) }, func() { beats++ }
	if _, err := reader.Next(); !errors.Is(err, io.EOF) || beats != 1 || !slices.Equal(noise, []string{"one\n", "two"}) {
		t.Errorf("%v after %d beats and %q", err, beats, noise)
	}
}

func TestReaderRefusesBrokenFrames(t *testing.T) {
	const marker = string(FromProbe)
	for stream, want := range map[string]string{
		marker + ".e30=\n":  "cut short",
		marker + ";\n":      "cut short",
		marker + "?e30=;\n": "cut short",
		marker + ".e3!=;\n": "garbled",
		marker + "." + strings.Repeat("A", maxLine) + ";\n":  "cut short",
		framed(FromProbe, strings.Repeat("x", MaxMessage+1)): "larger than 16 MiB",
		// A writer that was ended in mid-message has not garbled it.
		marker + "+e30=;\n": "EOF",
		marker + ".e3":      "EOF",
	} {
		if got, err := NewReader(strings.NewReader(stream), FromProbe).Next(); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %.30q and %v, want %q", stream, got, err, want)
		}
	}
}

func TestDecodeIsStrict(t *testing.T) {
	for text, valid := range map[string]bool{
		`{"Results": [{"Errno": "EPERM"}]}`:  true,
		`{"Results": [], "Verdict": "held"}`: false,
		`{"Results": []} {}`:                 false,
		`{"Results": 1}`:                     false,
		``:                                   false,
	} {
		if _, err := Decode[Response]([]byte(text)); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// No stream makes the reader panic or loop, and no noise short of a frame spoils the next message.
func FuzzReader(f *testing.F) {
	f.Add([]byte("banner"), []byte(`{"Version": 1}`))
	f.Add([]byte(framed(FromProbe, `{"Results": [{}]}`)+string(FromProbe)+"+AA"), []byte{})
	f.Add(bytes.Repeat([]byte("@sandcheck"), maxLine), bytes.Repeat([]byte{0xff}, chunkSize))
	f.Fuzz(func(t *testing.T, noise, message []byte) {
		reader := NewReader(strings.NewReader(string(noise)+framed(FromProbe, string(message))), FromProbe)
		got, err := reader.Next()
		if !bytes.Contains(noise, []byte(FromProbe)) && (err != nil || !bytes.Equal(got, message)) {
			t.Fatalf("got %q and %v", got, err)
		}
		for ; err == nil; got, err = reader.Next() {
			_, _ = Decode[Hello](got)
			_, _ = Decode[Response](got)
		}
	})
}

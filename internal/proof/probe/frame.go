package probe

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A message travels as lines of base64, each behind a marker. That way it passes banners, prefixes,
// echo and the line ends of a terminal unharmed.

// Channel is the marker of one stream of messages.
type Channel string

// The channels.
const (
	ToProbe   Channel = "@sandcheck<"
	FromProbe Channel = "@sandcheck>"
	Heartbeat Channel = "@sandcheck~"
)

const (
	// MaxMessage bounds a message, which may come from a hostile sandbox.
	MaxMessage = 16 << 20
	// chunkSize keeps a line below both a terminal's line limit and PIPE_BUF, so lines never mix.
	chunkSize = 2250
	maxLine   = 8 << 10

	more, last, lineEnd = '+', '.', ';'
)

// Message is anything that travels on a channel.
type Message interface{ Hello | Request | Response }

// WriteMessage sends one message.
func WriteMessage[M Message](w io.Writer, channel Channel, message M) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return writeFrames(w, channel, data)
}

func writeFrames(w io.Writer, channel Channel, data []byte) error {
	for rest := data; ; {
		chunk := rest[:min(len(rest), chunkSize)]
		rest = rest[len(chunk):]
		line := append([]byte("\n"+channel), more)
		if len(rest) == 0 {
			line[len(line)-1] = last
		}
		line = append(base64.StdEncoding.AppendEncode(line, chunk), lineEnd, '\n')
		if _, err := w.Write(line); err != nil || len(rest) == 0 {
			return err
		}
	}
}

// Decode parses a message strictly.
func Decode[M Message](data []byte) (M, error) {
	var message M
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&message); err != nil {
		return message, fmt.Errorf("garbled message: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return message, errors.New("garbled message: trailing data")
	}
	return message, nil
}

// Reader picks the messages of one channel out of a stream.
type Reader struct {
	// OnBeat is called for each heartbeat, and OnNoise for each line that is no frame.
	OnBeat  func()
	OnNoise func(line []byte)

	channel Channel
	lines   *bufio.Reader
}

// NewReader returns a Reader for a channel.
func NewReader(r io.Reader, channel Channel) *Reader {
	return &Reader{channel: channel, lines: bufio.NewReaderSize(r, maxLine), OnBeat: func() {}, OnNoise: func([]byte) {}}
}

// Next returns the next message, or io.EOF at the end of the stream.
func (r *Reader) Next() ([]byte, error) {
	var message []byte
	for {
		line, readErr := r.lines.ReadSlice('\n')
		_, frame, ours := bytes.Cut(line, []byte(r.channel))
		switch {
		case ours:
			chunk, final, err := decodeFrame(frame)
			if err != nil && errors.Is(readErr, io.EOF) {
				// Its writer was ended in mid-line.
				return nil, readErr
			} else if err != nil {
				return nil, err
			}
			if message = append(message, chunk...); len(message) > MaxMessage {
				return nil, fmt.Errorf("a message is larger than %d MiB", MaxMessage>>20)
			}
			if final {
				return message, nil
			}
		case bytes.Contains(line, []byte(Heartbeat)):
			r.OnBeat()
		case len(bytes.TrimSpace(line)) > 0 && !bytes.Contains(line, []byte(ToProbe)):
			r.OnNoise(line)
		}
		if readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull) {
			return nil, readErr
		}
	}
}

func decodeFrame(frame []byte) (chunk []byte, final bool, err error) {
	body, _, whole := bytes.Cut(frame, []byte{lineEnd})
	if !whole || len(body) == 0 || !slices.Contains([]byte{more, last}, body[0]) {
		return nil, false, errors.New("garbled message: a line is cut short")
	}
	if chunk, err = base64.StdEncoding.AppendDecode(nil, body[1:]); err != nil {
		return nil, false, fmt.Errorf("garbled message: %w", err)
	}
	return chunk, body[0] == last, nil
}

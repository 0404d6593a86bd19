package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// encodeDocument writes a document that is made from records in the way that Encode writes a record.
func encodeDocument[T Difference | Comparison](w io.Writer, name string, document *T) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return fmt.Errorf("encode the %s: %w", name, err)
	}
	if _, err := w.Write(escapeInvisible(buffer.Bytes())); err != nil {
		return fmt.Errorf("write the %s: %w", name, err)
	}
	return nil
}

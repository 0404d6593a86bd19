package child

import "encoding/json"

// Verbatim is paths, arguments or variables in a message. As JSON strings, they would lose every
// byte that is not UTF-8.
type Verbatim []string

// MarshalJSON encodes each string as bytes.
func (v Verbatim) MarshalJSON() ([]byte, error) {
	raw := make([][]byte, len(v))
	for i, text := range v {
		raw[i] = []byte(text)
	}
	return json.Marshal(raw)
}

// UnmarshalJSON undoes MarshalJSON.
func (v *Verbatim) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	*v = make(Verbatim, len(raw))
	for i, text := range raw {
		(*v)[i] = string(text)
	}
	return err
}

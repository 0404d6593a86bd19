package process

import (
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// IDMap is how a user namespace numbers users or groups.
type IDMap []controls.IDRange

// ParseIDMap reads the text of a uid_map or a gid_map.
func ParseIDMap(text string) (ranges IDMap) {
	for line := range strings.Lines(text) {
		var r controls.IDRange
		if _, err := fmt.Sscan(line, &r.Inside, &r.Host, &r.Count); err == nil {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// Inside returns the namespace's number for one of the host's, or nil if it has none.
func (m IDMap) Inside(host uint32) *uint32 {
	for _, r := range m {
		if host >= r.Host && host-r.Host < r.Count {
			return new(r.Inside + host - r.Host)
		}
	}
	return nil
}

// Outside undoes Inside.
func (m IDMap) Outside(id uint32) *uint32 {
	for _, r := range m {
		if id >= r.Inside && id-r.Inside < r.Count {
			return new(r.Host + id - r.Inside)
		}
	}
	return nil
}

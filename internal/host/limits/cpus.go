package limits

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// CountCPUs counts a list such as "0-3,8".
func CountCPUs(list string) (uint64, error) {
	var count uint64
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return 0, fmt.Errorf("%q is no list of CPUs", list)
		}
		count += last - first + 1
	}
	return count, nil
}

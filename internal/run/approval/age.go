package approval

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseAge reads a positive duration, which may begin with a number of days: 7d, 12h, 1d12h.
func ParseAge(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	}
	count, daysErr := strconv.ParseUint(days, 10, 16)
	more, restErr := time.ParseDuration(cmp.Or(rest, "0"))
	whole := time.Duration(count) * day
	if daysErr != nil || restErr != nil || more < 0 || more > math.MaxInt64-whole || whole+more == 0 {
		return 0, fmt.Errorf("%.40q is not an age; give one above zero, such as 7d, 12h or 1d12h", text)
	}
	return whole + more, nil
}

// formatAge rounds up to the second, so that an age beyond a bound never reads as the bound.
func formatAge(age time.Duration) string {
	seconds := int64(math.Ceil(age.Seconds()))
	var text strings.Builder
	for i, count := range []int64{seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60} {
		if count > 0 {
			fmt.Fprintf(&text, "%d%c", count, "dhms"[i])
		}
	}
	return text.String()
}

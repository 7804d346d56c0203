package report

import (
	"fmt"
	"math"
	"strconv"
)

var scales = map[Unit][]string{
	Bytes:       {" B", " kB", " MB", " GB"},
	Nanoseconds: {" ns", " µs", " ms", " s"},
	Times:       {"×"},
	Number:      {""},
}

// Format writes v with three significant digits, and a unit that suits its size.
// A whole Number is written in full, and one below 1 gets two digits.
func (u Unit) Format(v float64) string {
	if u == Number && v == math.Trunc(v) {
		return Count(int(v))
	}
	if u == Number && math.Abs(v) < 1 {
		return strconv.FormatFloat(v, 'g', 2, 64)
	}
	names := scales[u]
	for len(names) > 1 && math.Abs(v) >= 999.5 {
		v, names = v/1000, names[1:]
	}
	decimals := 0
	if size := math.Abs(v); size < 9.995 {
		decimals = 2
	} else if size < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + names[0]
}

// FormatRatio gives small ratios a third decimal, so that 0.104 doesn't pass for 0.10.
func FormatRatio(ratio float64) string {
	if ratio < 0.3 {
		return fmt.Sprintf("%.3f", ratio)
	}
	if ratio >= 100 {
		return Count(int(math.Round(ratio)))
	}
	return fmt.Sprintf("%.2f", ratio)
}

// Count writes n with commas between its thousands.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

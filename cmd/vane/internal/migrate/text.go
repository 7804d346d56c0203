package migrate

import (
	"bytes"
	"fmt"
)

const byteOrderMark = "\ufeff"

// textStyle is how an editor saved a file. Edits are made on plain text, and
// the style is put back, so that a diff shows only the lines that changed.
type textStyle struct {
	bom, crlf bool
}

// plainText strips a byte-order mark and, if every line has one, the carriage
// returns. The style that it returns restores data exactly.
func plainText(data []byte) ([]byte, textStyle) {
	var style textStyle
	data, style.bom = bytes.CutPrefix(data, []byte(byteOrderMark))
	if n := bytes.Count(data, []byte("\r\n")); n > 0 && n == bytes.Count(data, []byte("\n")) {
		style.crlf = true
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	return data, style
}

func (s textStyle) restore(text []byte) []byte {
	if s.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if s.bom {
		text = append([]byte(byteOrderMark), text...)
	}
	return text
}

// textFlaw says why no build tool can read data as text, or returns "".
func textFlaw(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")):
		return "is saved as UTF-16"
	case bytes.IndexByte(data, 0) >= 0:
		return "holds a NUL byte"
	case bytes.IndexByte(data, '\r') >= 0 && bytes.IndexByte(data, '\n') < 0:
		return "ends its lines with a bare carriage return"
	}
	return ""
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

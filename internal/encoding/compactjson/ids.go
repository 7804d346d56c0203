package compactjson

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"time"
)

const (
	timeLength, uuidLength = len("2006-01-02T15:04:05Z"), 36

	// Digits make an ID from minDigits on, or from minAlone on if they are the whole string, as a version is.
	minDigits, minAlone = 8, 4
	// maxSearched is the length of the longest string that is searched for IDs.
	maxSearched = math.MaxUint8

	hexDigits = "0123456789abcdef"
)

// digitValue is one more than the value of a digit, and zero for any other byte.
var digitValue = func() (table [256]byte) {
	for i := range hexDigits {
		table[hexDigits[i]] = byte(i + 1)
	}
	return table
}()

// findID returns the first UUID or run of digits in text, or an empty range.
func findID(text []byte) (from, to int) {
	if len(text) > maxSearched {
		return 0, 0
	}
	for ; from+minAlone <= len(text); from = to + 1 {
		for to = from; to < len(text) && digitValue[text[to]] != 0; {
			to++
		}
		if to-from == 8 && isUUID(text[from:min(len(text), from+uuidLength)]) {
			return from, from + uuidLength
		}
		if to-from >= minDigits || to-from == len(text) {
			return from, to
		}
	}
	return 0, 0
}

func isUUID(text []byte) bool {
	const pattern = "00000000-0000-0000-0000-000000000000"
	for i, c := range text {
		if (pattern[i] == '-') != (c == '-') || c != '-' && digitValue[c] == 0 {
			return false
		}
	}
	return len(text) == uuidLength
}

// id writes what findID has found.
func (e *encoder) id(text []byte) {
	if len(text) == uuidLength && text[8] == '-' {
		e.out = append(e.out, tagUUID)
	} else {
		e.out = append(e.out, tagHex, byte(len(text)))
	}
	start, high := len(e.ids), true
	for _, c := range text {
		if c == '-' {
			continue
		}
		if high {
			e.ids = append(e.ids, 0)
		}
		last := &e.ids[len(e.ids)-1]
		*last, high = *last<<4|(digitValue[c]-1), !high
	}
	if !high {
		e.ids[len(e.ids)-1] <<= 4
	}
	e.refer(start)
}

// time writes text if it is a time that would be spelled the same way again.
func (e *encoder) time(text []byte) bool {
	if len(text) != timeLength || text[timeLength-1] != 'Z' {
		return false
	}
	var again [timeLength]byte
	t, err := time.Parse(time.RFC3339, string(text))
	if err != nil || !bytes.Equal(text, appendTime(again[:0], uint32(t.Unix()))) {
		return false
	}
	e.out, e.ids = append(e.out, tagTime), binary.BigEndian.AppendUint32(e.ids, uint32(t.Unix()))
	e.refer(len(e.ids) - 4)
	return true
}

// refer writes the reference to e.ids[start:], and drops that if it is there already.
func (e *encoder) refer(start int) {
	recent, id := e.ids[max(0, start-math.MaxUint8):start], e.ids[start:]
	slices.Reverse(id)
	if i := bytes.Index(recent, id); i >= 0 {
		e.out, e.ids = append(e.out, byte(len(recent)-i-len(id)+1)), e.ids[:start]
	} else {
		e.out = append(e.out, 0)
	}
}

func appendTime(dst []byte, seconds uint32) []byte {
	return time.Unix(int64(seconds), 0).UTC().AppendFormat(dst, time.RFC3339)
}

func appendHex(dst, id []byte, digits int) []byte {
	end := len(dst) + digits
	for _, b := range id {
		dst = append(dst, hexDigits[b>>4], hexDigits[b&0xf])
	}
	return dst[:end]
}

func appendUUID(dst, id []byte) []byte {
	text := [uuidLength]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	for i, at := range [16]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		text[at], text[at+1] = hexDigits[id[i]>>4], hexDigits[id[i]&0xf]
	}
	return append(dst, text[:]...)
}

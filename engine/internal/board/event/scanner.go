package event

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/rankd/rankd/engine/api"
)

// scanner tokenizes JSON with no allocation for the usual values. Parsing is
// half the cost of ingest, and this measured twice as fast as jsontext.Decoder.
// Unusual values (escapes, fractions, nesting) go to jsontext.
type scanner struct {
	text        []byte
	offset      int
	isBroken    bool // the text is not JSON at offset
	hasNonASCII bool // a string may have had a byte that is not ASCII; the caller resets it
}

// peek skips white space and returns the next byte, or 0.
func (s *scanner) peek() byte {
	for ; s.offset < len(s.text); s.offset++ {
		if c := s.text[s.offset]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) isAtEnd() bool { return s.peek() == 0 && s.offset == len(s.text) }

// consume skips c if it comes next.
func (s *scanner) consume(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.offset++
	return true
}

// consumeSeparator follows an element or member, and reports whether another comes before closer.
func (s *scanner) consumeSeparator(closer byte) (hasMore bool) {
	if s.consume(',') {
		return !s.isBroken
	}
	s.isBroken = s.isBroken || !s.consume(closer)
	return false
}

// readName reads a member's name and its colon.
func (s *scanner) readName() (name token) {
	if s.peek() != '"' {
		s.isBroken = true
		return name
	}
	name = s.readString()
	s.isBroken = s.isBroken || !s.consume(':')
	return name
}

// readValue reads the next value. If the text is broken, it returns null.
func (s *scanner) readValue() token {
	switch first := s.peek(); {
	case first == '"':
		return s.readString()
	case isDigit(first):
		return s.readNumber()
	}
	return s.readUnusualValue()
}

// Each byte of a word of text has its lowest or its highest bit here.
const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// readString reads a value that starts with a quote. It passes over ASCII eight bytes at a time.
func (s *scanner) readString() token {
	text := s.text[s.offset:]
	end := 1
	for ; end+8 <= len(text); end += 8 {
		// Each term sets the highest bit of the first byte that is a quote, a backslash, a control character or not ASCII.
		word := binary.LittleEndian.Uint64(text[end:])
		if stops := (((word ^ '"'*lowBits) - lowBits) | ((word ^ '\\'*lowBits) - lowBits) | (word - ' '*lowBits) | word) & highBits; stops != 0 {
			end += bits.TrailingZeros64(stops) / 8
			break
		}
	}
	for ; end < len(text); end++ {
		c := text[end]
		if c == '"' {
			s.offset += end + 1
			return token{raw: text[:end+1]}
		}
		if c == '\\' || c < ' ' {
			break
		}
		s.hasNonASCII = s.hasNonASCII || c >= utf8.RuneSelf
	}
	return s.readUnusualValue()
}

// readNumber reads a value that starts with a digit.
func (s *scanner) readNumber() token {
	text := s.text[s.offset:]
	end := 1
	if text[0] != '0' {
		end = skipDigits(text, end)
	}
	integerEnd := end
	if end+1 < len(text) && text[end] == '.' && isDigit(text[end+1]) {
		end = skipDigits(text, end+1)
	}
	if end == len(text) || text[end] == '.' || text[end]|0x20 == 'e' {
		return s.readUnusualValue()
	}
	s.offset += end
	return token{raw: text[:end], isDigits: end == integerEnd}
}

// skipDigits returns the offset of the first byte from offset on that is not a digit.
func skipDigits(text []byte, offset int) int {
	for ; offset+8 <= len(text); offset += 8 {
		word := binary.LittleEndian.Uint64(text[offset:]) ^ '0'*lowBits // a digit is now below 10
		if stops := ((word + (0x80-10)*lowBits) | word) & highBits; stops != 0 {
			return offset + bits.TrailingZeros64(stops)/8
		}
	}
	for offset < len(text) && isDigit(text[offset]) {
		offset++
	}
	return offset
}

func (s *scanner) readUnusualValue() token {
	rest := s.text[s.offset:]
	for _, literal := range [...]string{"true", "false", "null"} {
		if bytes.HasPrefix(rest, []byte(literal)) {
			s.offset += len(literal)
			return token{raw: rest[:len(literal)]}
		}
	}
	// Invalid text is reported by the field that holds it.
	raw, err := jsontext.NewDecoder(bytes.NewBuffer(rest), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)).ReadValue()
	if err != nil {
		s.isBroken = true
		return token{raw: []byte("null")}
	}
	s.offset += len(raw)
	s.hasNonASCII = true
	return token{raw: rest[:len(raw)], hasEscapes: true}
}

// token is one JSON value.
type token struct {
	raw        []byte
	hasEscapes bool
	isDigits   bool // known to be only digits
}

func (t token) isNull() bool   { return t.raw[0] == 'n' }
func (t token) isString() bool { return t.raw[0] == '"' }
func (t token) isNumber() bool { return t.raw[0] == '-' || isDigit(t.raw[0]) }

func (t token) isInteger() bool {
	return t.isDigits || t.isNumber() && !slices.ContainsFunc(t.raw[1:], func(c byte) bool { return !isDigit(c) })
}

// parseFloat returns a number's value. Most are a few digits, which need no general parser.
func (t token) parseFloat() (float64, bool) {
	var whole int64
	for i, c := range t.raw {
		if !isDigit(c) || i == 15 {
			n, err := strconv.ParseFloat(string(t.raw), 64)
			return n, err == nil
		}
		whole = whole*10 + int64(c-'0')
	}
	return float64(whole), true
}

// unquote returns a string's contents, and false if its escapes are not Unicode text.
func (t token) unquote() ([]byte, bool) {
	if !t.hasEscapes {
		return t.raw[1 : len(t.raw)-1], true
	}
	text, err := jsontext.AppendUnquote(nil, t.raw)
	return text, err == nil
}

// String shows the value in a message, as it was written.
func (t token) String() string {
	if t.isString() {
		return api.Quote(t.raw[1 : len(t.raw)-1])
	}
	return string(bytes.ReplaceAll(bytes.Trim([]byte(api.Quote(t.raw)), `"`), []byte(`\"`), []byte(`"`)))
}

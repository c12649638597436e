package resp

import (
	"strconv"

	"github.com/rankd/rankd/engine/command"
)

// encoder appends replies in RESP2 or RESP3.
type encoder struct {
	buf   []byte
	resp3 bool
	// spill, if set, empties buf. It is called between elements once buf has
	// passed writeSize, so that a long reply is never held twice.
	spill func()
}

func (e *encoder) addHeader(mark byte, n int64) {
	e.buf = append(strconv.AppendInt(append(e.buf, mark), n, 10), '\r', '\n')
}

func (e *encoder) addRaw(text string) { e.buf = append(e.buf, text...) }

func (e *encoder) addStatus(text string) { e.addLine('+', []byte(text)) }

func (e *encoder) addError(text string) { e.addLine('-', []byte(text)) }

// addLine keeps text, which may repeat a user's, from ending the line early.
func (e *encoder) addLine(mark byte, text []byte) {
	e.buf = append(e.buf, mark)
	for _, b := range text {
		if b == '\r' || b == '\n' {
			b = ' '
		}
		e.buf = append(e.buf, b)
	}
	e.addRaw("\r\n")
}

func (e *encoder) addInt(n int64) { e.addHeader(':', n) }

func (e *encoder) beginArray(n int) { e.addHeader('*', int64(n)) }

// beginMap starts a map, which RESP2 sends as an array.
func (e *encoder) beginMap(n int) {
	if e.resp3 {
		e.addHeader('%', int64(n))
	} else {
		e.beginArray(2 * n)
	}
}

func (e *encoder) addBytes(b []byte) {
	e.addHeader('$', int64(len(b)))
	e.addEncoded(b)
	e.addRaw("\r\n")
}

// addEncoded appends b as it is, and spills as it goes.
func (e *encoder) addEncoded(b []byte) {
	for e.spill != nil && len(e.buf)+len(b) > writeSize {
		n := max(writeSize-len(e.buf), 0)
		e.buf, b = append(e.buf, b[:n]...), b[n:]
		e.spill()
	}
	e.buf = append(e.buf, b...)
}

func (e *encoder) addStrings(texts ...string) {
	for _, text := range texts {
		e.addBytes([]byte(text))
	}
}

// addVerbatim is a string that RESP3 marks as verbatim text.
func (e *encoder) addVerbatim(text string) {
	if !e.resp3 {
		e.addStrings(text)
		return
	}
	e.addHeader('=', int64(len(text)+len("txt:")))
	e.addRaw("txt:" + text + "\r\n")
}

// addNull takes RESP2's form of it, of which there are two.
func (e *encoder) addNull(resp2 string) {
	if e.resp3 {
		resp2 = "_\r\n"
	}
	e.addRaw(resp2)
}

const nilString, nilArray = "$-1\r\n", "*-1\r\n"

func (e *encoder) addReply(r command.Reply) {
	switch r.Kind() {
	case command.Nil:
		e.addNull(nilString)
	case command.NilArray:
		e.addNull(nilArray)
	case command.Status:
		e.addLine('+', r.Bytes())
	case command.Error:
		e.addLine('-', r.Bytes())
	case command.Int:
		e.addInt(r.Int())
	case command.String:
		e.addBytes(r.Bytes())
	case command.Float:
		if e.resp3 {
			e.buf = append(command.AppendFloat(append(e.buf, ','), r.Float()), '\r', '\n')
		} else {
			var digits [32]byte
			e.addBytes(command.AppendFloat(digits[:0], r.Float()))
		}
	case command.Array, command.Pairs:
		e.addElements(r)
	}
	if len(e.buf) > writeSize && e.spill != nil {
		e.spill()
	}
}

func (e *encoder) addElements(r command.Reply) {
	nested := e.resp3 && r.Kind() == command.Pairs
	if nested {
		e.beginArray(r.Len() / 2)
	} else {
		e.beginArray(r.Len())
	}
	for i, element := range r.Elements() {
		if nested && i%2 == 0 {
			e.beginArray(2)
		}
		e.addReply(element)
	}
}

package event

import (
	"bytes"
	"math"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
)

// AddJSON encodes one JSON event, an array of them, or JSON Lines.
func (enc *Encoder) AddJSON(text []byte) error {
	enc.Buffer = slices.Grow(enc.Buffer, 16+len(text)/2)
	s := scanner{text: api.TrimBOM(text)}
	isArray := s.consume('[')
	for hasMore := !isArray || !s.consume(']'); hasMore; {
		var in input
		s.hasNonASCII = false
		enc.readEvent(&s, &in)
		in.isASCII = !s.hasNonASCII
		if s.isBroken {
			break
		}
		if err := enc.add(&in); err != nil {
			return err
		}
		if isArray {
			hasMore = s.consumeSeparator(']')
		} else {
			hasMore = !s.isAtEnd()
		}
	}
	const advice = "send one event, an array of events, or JSON Lines"
	switch {
	case !s.isAtEnd():
		return api.ErrInvalid.New("invalid_json", "the JSON breaks at the event with index %d, on line %d, before %s: %s",
			enc.eventCount, 1+bytes.Count(s.text[:s.offset], []byte{'\n'}), api.Quote(s.text[s.offset:]), advice)
	case s.isBroken:
		return api.ErrInvalid.New("invalid_json", "the JSON ends too soon, at the event with index %d: %s", enc.eventCount, advice)
	}
	return nil
}

// readEvent reads one event. Valid JSON that is not a valid event becomes its problem.
func (enc *Encoder) readEvent(s *scanner, in *input) {
	if !s.consume('{') {
		in.reject("an event must be a JSON object, not " + s.readValue().String())
		return
	}
	var seenFields uint16
	for hasMore := !s.consume('}'); hasMore; hasMore = s.consumeSeparator('}') {
		name := s.readName()
		if s.isBroken {
			return
		}
		field := enc.readField(s, in, name)
		if seenFields&field != 0 {
			in.reject("field " + name.String() + " is given twice")
		}
		seenFields |= field
	}
	if in.item == nil {
		in.reject("item is required")
	}
}

// readField reads the value of a member, and returns a bit that stands for its name.
func (enc *Encoder) readField(s *scanner, in *input, nameToken token) uint16 {
	name := nameToken.raw[1 : len(nameToken.raw)-1]
	if nameToken.hasEscapes {
		name, _ = nameToken.unquote()
	}
	switch string(name) {
	case "item":
		if v := s.readValue(); !v.isNull() {
			in.item = in.parseIdentifier("item", v)
		}
		return 1 << 0
	case "type":
		if v := s.readValue(); !v.isNull() {
			in.typeName = in.parseTypeName(v)
		}
		return 1 << 1
	case "actor":
		if v := s.readValue(); !v.isNull() {
			in.fields, in.actor = in.fields|HasActor, in.parseIdentifier("actor", v)
		}
		return 1 << 2
	case "id":
		if v := s.readValue(); !v.isNull() {
			in.fields, in.id = in.fields|HasID, in.parseIdentifier("id", v)
		}
		return 1 << 3
	case "count":
		if v := s.readValue(); !v.isNull() {
			in.fields, in.count = in.fields|HasCount, in.parseCount(v)
		}
		return 1 << 4
	case "at":
		if v := s.readValue(); !v.isNull() {
			in.fields, in.at = in.fields|HasAt, in.parseTime(v)
		}
		return 1 << 5
	case "undo":
		if v := s.readValue(); v.raw[0] == 't' {
			in.fields |= IsUndo
		} else if !v.isNull() && v.raw[0] != 'f' {
			in.reject("undo " + v.String() + " must be true or false")
		}
		return 1 << 6
	case "value":
		if v := s.readValue(); v.isNumber() {
			in.setValue(v.raw)
		} else if !v.isNull() {
			in.reject("value " + v.String() + " must be a JSON number")
		}
		return 1 << 7
	case "tags":
		enc.readTags(s, in)
		return 1 << 8
	case "dimensions":
		enc.readDimensions(s, in)
		return 1 << 9
	}
	s.readValue()
	in.reject("unknown field " + nameToken.String() + ": an event has item, type, count, value, at, actor, id, tags, dimensions and undo")
	return 0
}

func (enc *Encoder) readTags(s *scanner, in *input) {
	const expected = ` must be an array of strings, such as ["news"]`
	if !s.consume('[') {
		if v := s.readValue(); !v.isNull() {
			in.reject("tags " + v.String() + expected)
		}
		return
	}
	in.fields |= HasTags
	enc.tags.Reset()
	for hasMore := !s.consume(']'); hasMore; hasMore = s.consumeSeparator(']') {
		if v := s.readValue(); v.isString() {
			in.reject(enc.tags.Add(in.parseIdentifier("tag", v)))
		} else {
			in.reject("tags holds " + v.String() + ", and" + expected)
		}
	}
}

func (enc *Encoder) readDimensions(s *scanner, in *input) {
	if !s.consume('{') {
		if v := s.readValue(); !v.isNull() {
			in.reject("dimensions " + v.String() + ` must be an object, such as {"country": "KR"}`)
		}
		return
	}
	for hasMore := !s.consume('}'); hasMore; hasMore = s.consumeSeparator('}') {
		name := s.readName()
		if s.isBroken {
			return
		}
		if v := s.readValue(); !v.isNull() {
			in.isASCII = !s.hasNonASCII
			enc.addDimension(in, in.parseIdentifier("dimension", name), in.parseIdentifier("the dimension value", v))
		}
	}
}

// parseIdentifier returns a string's contents, or an integer's digits.
func (in *input) parseIdentifier(field string, v token) []byte {
	if v.isString() && !v.hasEscapes {
		return v.raw[1 : len(v.raw)-1]
	}
	if v.isString() {
		text, ok := v.unquote()
		if !ok {
			in.reject(field + " " + v.String() + " is not UTF-8, or has half of a surrogate pair")
		}
		return text
	}
	if !v.isInteger() {
		in.reject(field + " " + v.String() + " must be a string or an integer")
	}
	return v.raw
}

func (in *input) parseTypeName(v token) []byte {
	if !v.isString() || len(v.raw) == len(`""`) {
		in.reject("type " + v.String() + " must be the name of one of the board's types")
		return nil
	}
	return in.parseIdentifier("type", v)
}

func (in *input) parseCount(v token) int64 {
	n, ok := v.parseFloat()
	if !ok || n != math.Trunc(n) || math.Abs(n) > api.MaxCount {
		in.rejectCount(v.String())
		return 0
	}
	return int64(n)
}

func (in *input) parseTime(v token) int64 {
	const minMilliseconds = 1e11 // as seconds, the year 5138
	if v.isString() {
		text, _ := v.unquote()
		if t, ok := calendar.ParseTime(text); ok {
			return t
		}
	} else if n, ok := v.parseFloat(); ok {
		if n < minMilliseconds {
			n = math.Round(n*1e6) / 1e3 // rounding removes the error of a binary fraction
		}
		if n >= api.MinTime && n < api.MaxTime {
			return int64(n)
		}
		in.reject("at " + v.String() + " is not between 1980 and now as Unix seconds or milliseconds")
	}
	in.reject("at " + v.String() + ` must be an RFC 3339 time such as "2025-03-16T04:05:00+09:00", or a number of Unix seconds or milliseconds`)
	return 0
}

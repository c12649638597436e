package api

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"strconv"
	"testing"
	"time"
)

// fill sets every field that it finds, so that one added to a type cannot be left out of its rendering unnoticed.
func fill(random *rand.Rand, v reflect.Value) {
	texts := []string{"", "plain", "7d", `"\`, "<a&b>", "순위\u2028", "\x00\n\x7f"}
	switch v.Interface().(type) {
	case json.Number:
		v.SetString(strconv.FormatFloat(float64(random.Intn(200)-100)/8, 'f', -1, 64))
		return
	case json.RawMessage:
		v.SetBytes([][]byte{[]byte("{}"), []byte("{\"a\":\"<b> \u2028\"}")}[random.Intn(2)])
		return
	case time.Time:
		v.Set(reflect.ValueOf([]time.Time{{}, time.Unix(1e9, 0).UTC(), time.Unix(2e9, 0).In(time.FixedZone("", -9000))}[random.Intn(3)]))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(random, field)
			}
		}
	case reflect.Slice:
		if n := random.Intn(3); n > 0 || v.Type() != reflect.TypeFor[[]Rejection]() {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range random.Intn(8) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(random, key)
			fill(random, value)
			v.SetMapIndex(key, value)
		}
	case reflect.String:
		v.SetString(texts[random.Intn(len(texts))])
	case reflect.Bool:
		v.SetBool(random.Intn(2) == 0)
	default:
		v.SetInt(int64(random.Intn(2) * random.Intn(1e6)))
	}
}

func checkRendering[T any](t *testing.T, render func(*T, []byte) []byte) {
	random := rand.New(rand.NewSource(1))
	for range 1000 {
		var value T
		fill(random, reflect.ValueOf(&value).Elem())
		expected, err := json.Marshal(&value)
		if got := render(&value, nil); err != nil || string(got) != string(expected) {
			t.Fatalf("got  %s\nwant %s (%v)", got, expected, err)
		}
	}
}

func TestAnswersRenderAsEncodingJSONDoes(t *testing.T) {
	checkRendering(t, (*Page).appendJSON)
	checkRendering(t, (*Item).AppendJSON)
	checkRendering(t, (*Outcome).AppendJSON)
}

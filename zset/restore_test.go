package zset

import (
	"strconv"
	"testing"
)

func TestRestoreNamesKeepsIDsAndRefusesDuplicates(t *testing.T) {
	const count = 3*lanes + 1
	restore := func(lastNumber int) (Names, bool) {
		return RestoreNames(count, func(yield func(uint32, []byte) bool) {
			for i := 0; i < count-1 && yield(uint32(3*i), []byte(strconv.Itoa(i))); i++ {
			}
			yield(3*(count-1), []byte(strconv.Itoa(lastNumber)))
		})
	}
	names, ok := restore(count - 1)
	if !ok {
		t.Fatal("distinct names were refused")
	}
	checkNames(t, &names)
	for i := range count {
		if id, _ := names.Find([]byte(strconv.Itoa(i))); id != uint32(3*i) {
			t.Fatalf("name %d has id %d, expected %d", i, id, 3*i)
		}
	}
	if _, ok := restore(0); ok {
		t.Error("a duplicate name was accepted")
	}
}

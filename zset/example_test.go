package zset_test

import (
	"fmt"

	"github.com/rankd/rankd/zset"
)

func ExampleSet() {
	var s zset.Set
	s.Put([]byte("ada"), 30)
	s.Put([]byte("bo"), 10)
	id, _ := s.Put([]byte("cy"), 20)
	s.SetScore(id, s.Score(id)+15)

	for m := range s.Descend(s.BelowScore(30, false), s.Len()) { // 30 or more, best first
		fmt.Printf("%s %g\n", m.Name, m.Score)
	}
	fmt.Println("cy is number", s.Len()-s.Rank(id))
	// Output:
	// cy 35
	// ada 30
	// cy is number 1
}

func ExampleUnion() {
	var views, likes zset.Set
	views.Put([]byte("post:1"), 10)
	views.Put([]byte("post:2"), 8)
	likes.Put([]byte("post:2"), 1)

	total := zset.Union([]zset.Source{{Set: &views, Weight: 1}, {Set: &likes, Weight: 3}}, zset.Sum)
	for m := range total.Descend(0, total.Len()) {
		fmt.Printf("%s %g\n", m.Name, m.Score)
	}
	// Output:
	// post:2 11
	// post:1 10
}

// Several orders can share one table of names.
func ExampleTree() {
	var names zset.Names
	today, week := zset.NewTree(&names), zset.NewTree(&names)
	a, _ := names.Add([]byte("a"))
	b, _ := names.Add([]byte("b"))
	today.Insert(2, a)
	week.Insert(2, a)
	week.Insert(9, b)

	for _, tree := range []*zset.Tree{today, week} {
		score, id := tree.At(tree.Len() - 1)
		fmt.Printf("%s %d\n", names.Name(id), score)
	}
	// Output:
	// a 2
	// b 9
}

package zset

import "slices"

// Clone returns a set with the same members and ids that shares no memory with
// s. It copies memory in blocks, and neither hashes nor compares.
func (s *Set) Clone() *Set {
	out := &Set{names: s.names.clone(), scores: clonePages(s.scores), tree: s.tree}
	out.tree.names, out.tree.root, out.tree.freeLeaves = &out.names, s.tree.root.clone(), nil
	return out
}

func (n *Names) clone() Names {
	out := *n
	out.pages, out.full = slices.Clone(n.pages), slices.Clone(n.full)
	for i, p := range n.pages {
		if p != nil {
			out.pages[i] = p.clone()
		}
	}
	out.index.shards = slices.Clone(n.index.shards)
	for i, s := range out.index.shards {
		out.index.shards[i].buckets = slices.Clone(s.buckets)
	}
	return out
}

// clone keeps the capacity of keys, which insertGap relies on.
func (n *node) clone() node {
	out := node{keys: append(make([]entry, 0, cap(n.keys)), n.keys...)}
	if n.branch != nil {
		out.branch = &branch{sizes: n.sizes}
		for i := range n.keys {
			out.children[i] = n.children[i].clone()
		}
	}
	return out
}

func clonePages[T any](pages []*T) []*T {
	out := make([]*T, len(pages))
	for i, p := range pages {
		if p != nil {
			out[i] = new(*p)
		}
	}
	return out
}

package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

type chunks map[string][]byte

func must[T any](v T, err error) T {
	mustSucceed(err)
	return v
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// noSync speeds up the tests that read the file through the page cache.
var noSync = &Options{NoSync: true}

func newTestStore(t testing.TB, opt *Options) *Store {
	s := must(Create(filepath.Join(t.TempDir(), "checkpoint"), opt))
	t.Cleanup(func() { mustSucceed(s.Close()) })
	return s
}

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(rng.Uint32()), byte(rng.Uint32())}).Read(b)
	return b
}

func (c chunks) put(b *Batch, key string, value []byte) {
	b.Put(key, func() []byte { return value })
	c[key] = value
	if len(value) == 0 {
		delete(c, key)
	}
}

// change makes n random changes to both the model and a batch.
func (c chunks) change(rng *rand.Rand, n, maxSize int) *Batch {
	b := new(Batch)
	for range n {
		key := fmt.Sprintf("%d/%d", rng.IntN(12), rng.IntN(60))
		switch r := rng.IntN(100); {
		case r < 1:
			prefix := key[:1+rng.IntN(2)]
			b.Drop(prefix)
			maps.DeleteFunc(c, func(k string, _ []byte) bool { return strings.HasPrefix(k, prefix) })
		case r < 10:
			b.Put(key, nil)
			delete(c, key)
		case r < 70:
			c.put(b, key, randomBytes(rng, rng.IntN(200)))
		default:
			c.put(b, key, randomBytes(rng, rng.IntN(maxSize)))
		}
	}
	return b
}

func (c chunks) collect(key string, value []byte) error {
	c[key] = bytes.Clone(value)
	return nil
}

func (c chunks) equal(other chunks) bool { return maps.EqualFunc(c, other, bytes.Equal) }

func loadChunks(s *Store) chunks {
	c := chunks{}
	mustSucceed(s.Load(c.collect))
	return c
}

func readWholeView(s *Store) []byte {
	v := must(s.View())
	defer v.Close()
	b := must(io.ReadAll(v))
	if int64(len(b)) != v.Size() {
		panic(fmt.Sprintf("the stream has %d bytes, and Size says %d", len(b), v.Size()))
	}
	return b
}

func TestAgainstAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	s, model := newTestStore(t, noSync), chunks{}
	commitCount := uint64(40)
	if os.Getenv("RANKD_SOAK") != "" {
		commitCount = 1000
	}
	for index := uint64(1); index <= commitCount; index++ {
		mustSucceed(s.Commit(index, model.change(rng, rng.IntN(200), 20_000)))
		switch rng.IntN(8) {
		case 0:
			mustSucceed(s.Install(bytes.NewReader(readWholeView(s))))
		case 1, 2, 3:
			mustSucceed(s.Close())
			s = must(Open(s.path, noSync))
		}
		if !loadChunks(s).equal(model) || s.Info().Index != index {
			t.Fatalf("commit %d: the store differs from the model", index)
		}
	}
	defer s.Close()

	fresh, b := newTestStore(t, noSync), new(Batch)
	for key, value := range model {
		b.Put(key, func() []byte { return value })
	}
	mustSucceed(fresh.Commit(commitCount, b))
	if fresh.Info() != s.Info() || !bytes.Equal(readWholeView(fresh), readWholeView(s)) {
		t.Errorf("the same chunks written in another order give %+v, not %+v", fresh.Info(), s.Info())
	}
}

func TestAPreviewIsWhatTheCommitsGive(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 9))
	s, model := newTestStore(t, noSync), chunks{}
	for index := uint64(1); index <= 40; index++ {
		var all Batch
		batches := []*Batch{model.change(rng, rng.IntN(200), 6000), model.change(rng, rng.IntN(200), 6000)}
		for _, b := range batches {
			all.Add(b)
		}
		v := must(s.Preview(index, &all))
		for _, b := range batches {
			mustSucceed(s.Commit(index, b))
		}
		got := must(io.ReadAll(v))
		mustSucceed(v.Close())
		if !bytes.Equal(got, readWholeView(s)) {
			t.Fatalf("commit %d gives %+v, and its preview %+v", index, s.Info(), v.Info())
		}
	}
}

func TestViewIsUndisturbedByCommits(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	s, model := newTestStore(t, noSync), chunks{}
	mustSucceed(s.Commit(1, model.change(rng, 500, 20_000)))
	expected := readWholeView(s)
	v := must(s.View())
	defer v.Close()
	var got bytes.Buffer
	for index := uint64(2); index < 12; index++ {
		must(io.CopyN(&got, v, int64(len(expected)/20)))
		mustSucceed(s.Commit(index, model.change(rng, 500, 50_000))) // grows the file many times over
	}
	must(io.Copy(&got, v))
	if !bytes.Equal(got.Bytes(), expected) {
		t.Error("the view changed")
	}
}

func TestCloseEndsAStalledView(t *testing.T) {
	s := newTestStore(t, noSync)
	mustSucceed(s.Commit(1, chunks{}.change(rand.New(rand.NewPCG(3, 3)), 100, 20_000)))
	v := must(s.View())
	mustSucceed(s.Close())
	if _, err := io.ReadAll(v); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("reading on gave %v", err)
	}
}

func rewriteAll(b *Batch, n, size int, fill byte) *Batch {
	for i := range n {
		b.Put(fmt.Sprintf("k%06d", i), func() []byte { return bytes.Repeat([]byte{fill}, size) })
	}
	return b
}

// A snapshot's sender keeps its view until the receiver answers, which a hung one never does.
func TestAViewReadToItsEndPinsNoPages(t *testing.T) {
	const n, size = 100, 40_000
	s := newTestStore(t, noSync)
	mustSucceed(s.Commit(1, rewriteAll(new(Batch), n, size, 1)))
	v := must(s.View())
	defer v.Close()
	must(io.CopyN(io.Discard, v, v.Size()))
	for round := 2; round < 8; round++ {
		mustSucceed(s.Commit(uint64(round), rewriteAll(new(Batch), n, size, byte(round))))
	}
	if s.Size() > 2.5*n*size {
		t.Errorf("%d bytes of chunks take %d", n*size, s.Size())
	}
}

func TestSpaceIsReusedAndGivenBack(t *testing.T) {
	const n, size = 200, 40_000
	s := newTestStore(t, noSync)
	for round := range 8 {
		mustSucceed(s.Commit(uint64(round), rewriteAll(new(Batch), n, size, byte(round))))
	}
	if s.Size() > 2.3*n*size {
		t.Errorf("%d bytes of chunks take %d", n*size, s.Size())
	}
	b := new(Batch)
	b.Drop("k")
	mustSucceed(s.Commit(9, rewriteAll(b, 1, size, 9)))
	if s.Size() > 256<<10 || len(loadChunks(s)) != 1 || s.Info().Index != 9 {
		t.Errorf("after deleting all but one chunk the file has %d bytes and %+v", s.Size(), s.Info())
	}
}

func TestABigCommitHoldsLittleMemory(t *testing.T) {
	t.Run("large chunks", func(t *testing.T) { testBigCommit(t, 128, 256<<10) })
	t.Run("small chunks", func(t *testing.T) { testBigCommit(t, 32<<10, 1500) })
}

func testBigCommit(t *testing.T, n, size int) {
	var peak uint64
	s := newTestStore(t, &Options{NoSync: true, Step: func() {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		peak = max(peak, m.HeapAlloc)
	}})
	b := rewriteAll(new(Batch), n, size, 1)
	b.Put("z", func() []byte { s.step(); return nil }) // measures when all the rest are encoded
	mustSucceed(s.Commit(1, b))
	if peak > uint64(n*size/3) {
		t.Errorf("committing %d bytes held %d", n*size, peak)
	}
	s.opt.Step = nil
	mustSucceed(s.Commit(2, rewriteAll(new(Batch), n/2, size, 2)))
	mustSucceed(s.Close())
	s = must(Open(s.path, nil))
	defer s.Close()
	sum := 0
	mustSucceed(s.Load(func(_ string, value []byte) error { sum += int(value[0]); return nil }))
	if sum != n+n/2 {
		t.Errorf("the chunks add up to %d, not %d", sum, n+n/2)
	}
	if runtime.GOOS != "linux" {
		return
	}
	_, mapping, _ := strings.Cut(string(must(os.ReadFile("/proc/self/smaps"))), s.path)
	_, rss, _ := strings.Cut(mapping, "Rss:")
	var kib int
	must(fmt.Sscan(rss, &kib))
	if kib > 1024 {
		t.Errorf("%d KiB of the file stay resident after a load", kib)
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{100, 1 << 10, 4 << 10, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, n := newTestStore(b, nil), 16<<20/size
			b.SetBytes(int64(n * size))
			for b.Loop() {
				mustSucceed(s.Commit(1, rewriteAll(new(Batch), n, size, 1)))
			}
		})
	}
}

func BenchmarkOpenAndLoad(b *testing.B) {
	for _, size := range []int{100, 1 << 10, 4 << 10, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, n := newTestStore(b, nil), 32<<20/size
			mustSucceed(s.Commit(1, rewriteAll(new(Batch), n, size, 1)))
			mustSucceed(s.Close())
			b.SetBytes(int64(n * size))
			for b.Loop() {
				s := must(Open(s.path, nil))
				mustSucceed(s.Load(func(string, []byte) error { return nil }))
				mustSucceed(s.Close())
			}
		})
	}
}

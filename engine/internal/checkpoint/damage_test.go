package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/rankd/rankd/engine/api"
)

// openImage loads a store from the bytes of its file, and proves that it takes a further commit.
func openImage(path string, image []byte) (chunks, Info, error) {
	mustSucceed(os.WriteFile(path, image, 0o600))
	s, err := Open(path, noSync)
	if err != nil {
		return nil, Info{}, err
	}
	defer s.Close()
	got, info := chunks{}, s.Info()
	if err := s.Load(got.collect); err != nil {
		return nil, info, err
	}
	next := maps.Clone(got)
	mustSucceed(s.Commit(info.Index+1, next.change(rand.New(rand.NewPCG(0, 0)), 20, 5000)))
	if !loadChunks(s).equal(next) {
		return nil, info, errors.New("the next commit stored wrong chunks")
	}
	return got, info, nil
}

// newSampleStore has branch pages, blobs, free pages and the pages of an older checkpoint.
func newSampleStore(t testing.TB) (*Store, chunks) {
	rng := rand.New(rand.NewPCG(4, 4))
	s, model := newTestStore(t, noSync), chunks{}
	mustSucceed(s.Commit(1, model.change(rng, 100, 6000)))
	mustSucceed(s.Commit(2, model.change(rng, 30, 6000)))
	return s, model
}

func TestDamagedFileIsRefusedOrHarmless(t *testing.T) {
	s, model := newSampleStore(t)
	image, path := must(os.ReadFile(s.path)), filepath.Join(t.TempDir(), "corrupted")
	tried, refused := 0, 0
	try := func(description string, corrupted []byte) {
		tried++
		got, info, err := openImage(path, corrupted)
		if err == nil && (info != s.Info() || !got.equal(model)) {
			t.Fatalf("%s: it opened as %+v, not %+v", description, info, s.Info())
		}
		if err != nil {
			refused++
			if !errors.Is(err, api.ErrCorrupt) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), RecoveryAdvice) {
				t.Fatalf("%s: %v", description, err)
			}
			if !bytes.Equal(must(os.ReadFile(path)), corrupted) {
				t.Fatalf("%s: the refused file was changed", description)
			}
		}
	}
	rng, flips := rand.New(rand.NewPCG(5, 5)), 6
	if os.Getenv("RANKD_SOAK") != "" {
		flips = 1000
	} else if testing.Short() {
		flips = 2
	}
	for page := 0; page < len(image)-growthStep; page += pageSize {
		try(fmt.Sprint("truncated to ", page), image[:page])
		try(fmt.Sprint("truncated to ", page+100), image[:page+100])
		corrupted := bytes.Clone(image)
		clear(corrupted[page : page+pageSize])
		try(fmt.Sprint("zeroed at ", page), corrupted)
		for range flips {
			at := page + rng.IntN([]int{16, 80, 400, pageSize}[rng.IntN(4)]) // the structure is at the front
			corrupted := bytes.Clone(image)
			corrupted[at] ^= 1 << rng.IntN(8)
			try(fmt.Sprint("flipped at ", at), corrupted)
		}
	}
	t.Logf("corrupted in %d ways; %d refused", tried, refused)
}

// editBuckets changes a store's file directly, with bbolt's structure intact.
func editBuckets(s *Store, change func(buckets) error) []byte {
	mustSucceed(s.update(change))
	return must(os.ReadFile(s.path))
}

func TestAMissingOrStaleChunkIsRefused(t *testing.T) {
	stale := entry{hash: hashChunk("k", []byte("old")), inline: []byte("old")}.encode()
	for name, change := range map[string]func(buckets) error{
		"missing": func(b buckets) error { return b.chunks.Delete([]byte("k")) },
		"stale":   func(b buckets) error { return b.chunks.Put([]byte("k"), stale) },
		"moved":   func(b buckets) error { return b.chunks.Put([]byte("l"), stale) },
	} {
		s, b := newTestStore(t, noSync), new(Batch)
		chunks{}.put(b, "k", []byte("new"))
		mustSucceed(s.Commit(1, b))
		if _, _, err := openImage(s.path+"2", editBuckets(s, change)); !errors.Is(err, api.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	s, _ := newSampleStore(t)
	stream := readWholeView(s)
	stream[len(streamMagic)+3]++
	appendChecksum(stream[:streamHeaderSize-8])
	_, streamErr := ReadStream(bytes.NewReader(stream), nil)
	_, _, fileErr := openImage(s.path+"2", editBuckets(s, func(b buckets) error {
		h := b.head.encode()
		h[3]++
		return b.meta.Put([]byte(headKey), appendChecksum(h[:len(h)-8]))
	}))
	for _, err := range []error{streamErr, fileErr} {
		if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != "newer_format" {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnotherProgramsFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other")
	mustSucceed(must(bbolt.Open(path, 0o600, nil)).Close())
	if _, err := Open(path, nil); !errors.Is(err, api.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedStreamIsRefused(t *testing.T) {
	s, b := newTestStore(t, noSync), new(Batch)
	model := chunks{}
	for i, size := range []int{1, 50, 3000} {
		model.put(b, fmt.Sprint("key", i), bytes.Repeat([]byte{'v'}, size))
	}
	mustSucceed(s.Commit(7, b))
	stream := readWholeView(s)
	corrupted := [][]byte{append(bytes.Clone(stream), 0)}
	for i := range stream {
		flipped := bytes.Clone(stream)
		flipped[i] ^= 1 << (i % 8)
		corrupted = append(corrupted, flipped, stream[:i])
	}
	for i, h := range corrupted {
		_, err := ReadStream(bytes.NewReader(h), func(key string, value []byte) error {
			if !bytes.Equal(model[key], value) {
				t.Errorf("form %d: a bad chunk was passed on", i)
			}
			return nil
		})
		if !errors.Is(err, api.ErrCorrupt) {
			t.Fatalf("form %d: got %v", i, err)
		}
	}
	t.Logf("corrupted in %d ways; all refused", len(corrupted))

	if err := s.Install(bytes.NewReader(stream[:len(stream)-1])); !errors.Is(err, api.ErrCorrupt) || !loadChunks(s).equal(model) {
		t.Errorf("installing a truncated stream gave %v, or changed the store", err)
	}
	if _, err := Restore(s.path+"2", bytes.NewReader(stream[:len(stream)-1])); err == nil {
		t.Error("a truncated stream was restored")
	}
	if files := must(os.ReadDir(filepath.Dir(s.path))); len(files) != 1 {
		t.Errorf("failures left %v", files)
	}
	mustSucceed(s.Commit(8, new(Batch)))
}

// simulateTornTransaction returns a file as a power loss inside a transaction might leave it. bbolt syncs
// the data pages before it writes a meta page, so some of those are on disk, or all and a torn meta page.
func simulateTornTransaction(rng *rand.Rand, before, after []byte) []byte {
	image, tornMeta := bytes.Clone(after), rng.IntN(3) == 0
	for at := 0; at < len(image); at += 512 {
		if at < 2*pageSize && !tornMeta || at >= 2*pageSize && !tornMeta && rng.IntN(2) == 0 {
			clear(image[at : at+512])
			copy(image[at:at+512], before[min(at, len(before)):])
		} else if at < 2*pageSize && !bytes.Equal(image[at:at+512], before[at:at+512]) {
			copy(image[at+56:at+512], before[at+56:])
		}
	}
	return image
}

func TestPowerLossAtEveryStep(t *testing.T) {
	rng, imagePath := rand.New(rand.NewPCG(6, 6)), filepath.Join(t.TempDir(), "crashed")
	var (
		s          *Store
		old, model = chunks{}, chunks{}
		index      uint64
		before     []byte
		crashes    int
	)
	step := func() {
		if s == nil {
			return
		}
		after := must(os.ReadFile(s.path))
		images := [][]byte{after}
		if s.db != nil && !bytes.Equal(before, after) { // a transaction, not a rename
			images = append(images, simulateTornTransaction(rng, before, after), simulateTornTransaction(rng, before, after))
		}
		for _, image := range images {
			crashes++
			got, info, err := openImage(imagePath, image)
			if isNew, isOld := info.Index == index && got.equal(model), info.Index == index-1 && got.equal(old); err != nil || !isNew && !isOld {
				t.Fatalf("a crash in commit %d left %+v: %v", index, info, err)
			}
		}
		before = after
	}
	s = newTestStore(t, &Options{NoSync: true, Step: step})
	before = must(os.ReadFile(s.path))
	for index = 1; index <= 12; index++ {
		b := model.change(rng, 100, []int{10_000, 10_000, 10_000, 250_000}[index%4])
		if index == 10 { // so that the file shrinks
			b.Drop("")
			clear(model)
		}
		if index == 11 {
			other, more := newTestStore(t, noSync), chunks{}
			mustSucceed(other.Commit(index, more.change(rng, 100, 10_000)))
			model = more
			mustSucceed(s.Install(bytes.NewReader(readWholeView(other))))
		} else {
			mustSucceed(s.Commit(index, b))
		}
		old = maps.Clone(model)
	}
	t.Logf("%d power losses", crashes)
}

func FuzzOpen(f *testing.F) {
	s, model := newSampleStore(f)
	image, path := must(os.ReadFile(s.path)), filepath.Join(f.TempDir(), "corrupted")
	f.Add(uint16(3), uint16(8), []byte{1, 0})
	f.Add(uint16(1), uint16(64), []byte{0xff})
	f.Fuzz(func(t *testing.T, page, offset uint16, patch []byte) {
		corrupted := bytes.Clone(image)
		copy(corrupted[(int(page)*pageSize+int(offset)%pageSize)%(len(image)-growthStep):], patch)
		got, _, err := openImage(path, corrupted)
		if err == nil && !got.equal(model) || err != nil && !errors.Is(err, api.ErrCorrupt) {
			t.Fatalf("wrong chunks, or %v", err)
		}
	})
}

// FuzzReadStream repairs the header's and the final checksum, so that the fuzzer gets past them.
func FuzzReadStream(f *testing.F) {
	s, b := newTestStore(f, nil), new(Batch)
	f.Add(readWholeView(s))
	chunks{}.put(b, "a", []byte("one"))
	chunks{}.put(b, "b", []byte("two"))
	mustSucceed(s.Commit(1, b))
	f.Add(readWholeView(s))
	f.Fuzz(func(t *testing.T, stream []byte) {
		stream = bytes.Clone(stream)
		if end := len(stream) - sha256.Size; end >= streamHeaderSize {
			appendChecksum(stream[:streamHeaderSize-8])
			sum := sha256.Sum256(stream[:end])
			copy(stream[end:], sum[:])
		}
		if _, err := ReadStream(bytes.NewReader(stream), nil); err != nil {
			if !errors.Is(err, api.ErrCorrupt) {
				t.Fatal(err)
			}
			return
		}
		mustSucceed(s.Install(bytes.NewReader(stream)))
		if !bytes.Equal(readWholeView(s), stream) {
			t.Fatal("an accepted stream does not come back the same")
		}
	})
}

package engine

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestDocumentedNamesWorkFromAnotherModule(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the go command")
	}
	t.Parallel()
	const module = "github.com/rankd/rankd"
	root, dir := must(filepath.Abs("..")), t.TempDir()
	files := readStoredFiles(filepath.Join("testdata", "consumer"))
	goMod := strings.Replace(string(must(os.ReadFile(filepath.Join(root, "go.mod")))), module, "example.com/consumer", 1)
	files["go.mod"] = []byte(goMod + "\nrequire " + module + " v0.0.0\nreplace " + module + " => " + root + "\n")
	files["go.sum"] = must(os.ReadFile(filepath.Join(root, "go.sum")))
	files.writeTo(dir)
	command := exec.CommandContext(t.Context(), "go", "test", "-vet=off", ".")
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestConsumerUsesEveryDocumentedName(t *testing.T) {
	t.Parallel()
	source := must(os.ReadFile("testdata/consumer/consumer_test.go"))
	qualifiedName := regexp.MustCompile(`\b(?:engine|enginetest|client|cluster|httpd|db|posts)\.([A-Z]\w+)`)
	bareName := regexp.MustCompile("`\\.?([A-Z][a-z]\\w*)[`(]") // elsewhere, such a code span need not be Go
	for _, page := range append(must(filepath.Glob("../docs/*.md")), "../README.md") {
		text := string(must(os.ReadFile(page)))
		names := qualifiedName.FindAllStringSubmatch(text, -1)
		if name := filepath.Base(page); name == "embedding.md" || name == "keyspace.md" {
			names = append(names, bareName.FindAllStringSubmatch(text, -1)...)
		}
		for _, name := range names {
			if !regexp.MustCompile(`\.` + name[1] + `\b|\b` + name[1] + `:`).Match(source) {
				t.Errorf("%s shows %s, which testdata/consumer does not use", page, name[1])
			}
		}
	}
}

package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const headBytes = 256 << 10 // examined to detect the format and the header

var (
	jsonArrayStart = regexp.MustCompile(`^\[\s*[{\]]`)
	// codePageLabels translates the Windows names that htmlindex lacks.
	codePageLabels = strings.NewReplacer("cp949", "windows-949", "cp932", "windows-31j")
)

// openReader detects the format from the file's content, so its name never matters.
func openReader(file io.Reader, s *schema, opt *Options) (rowReader, error) {
	text, err := decodeFile(file, opt.Encoding)
	if err != nil {
		return nil, err
	}
	in := bufio.NewReaderSize(text, headBytes)
	head, err := in.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, wrapReadError(err)
	}
	if bytes.Count(head, []byte("\r")) > 2*bytes.Count(head, []byte("\n")) { // Excel's "Macintosh CSV"
		head = bytes.ReplaceAll(head, []byte("\r"), []byte("\n"))
		in = bufio.NewReaderSize(carriageReturnReader{in}, headBytes)
	}
	input := &rawInput{in: in, line: 1}
	switch start := bytes.TrimSpace(head); {
	case len(start) == 0:
		return nil, newFileError("the file is empty")
	case start[0] == '{':
		return &jsonLinesReader{input, newObjectParser(s, opt)}, nil
	case jsonArrayStart.Match(start):
		return newJSONArrayReader(input, newObjectParser(s, opt)), nil
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("\xd0\xcf\x11\xe0")):
		return nil, newFileError("the file is a zip archive or an Excel workbook: unpack it, or save it as CSV")
	case len(opt.Columns) == 0 && accessLogStart.Match(start):
		return newAccessLogReader(input, s)
	}
	return newTableReader(input, string(head), s, opt)
}

// decodeFile returns the file's text as UTF-8, decompressing gzip.
func decodeFile(file io.Reader, encodingName string) (io.Reader, error) {
	charset := encoding.Nop
	if encodingName != "" {
		var err error
		charset, err = htmlindex.Get(codePageLabels.Replace(strings.ToLower(encodingName)))
		if err != nil {
			return nil, newFlagError("--encoding %q is unknown: try utf-8, utf-16le, euc-kr, shift_jis, gbk, big5 or windows-1252", encodingName)
		}
	}
	in := bufio.NewReaderSize(file, headBytes)
	magic, err := in.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, wrapReadError(err)
	}
	file = in
	if string(magic) == "\x1f\x8b" {
		file, err = gzip.NewReader(in)
		if err != nil {
			return nil, wrapReadError(err)
		}
	}
	return transform.NewReader(file, unicode.BOMOverride(charset.NewDecoder())), nil
}

func wrapReadError(err error) error {
	_, isCorrupt := errors.AsType[flate.CorruptInputError](err)
	if isCorrupt || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return newFileError("the gzip file is truncated or corrupt (%v)", err)
	}
	return fmt.Errorf("read the file: %w", err)
}

// carriageReturnReader replaces each CR with LF.
type carriageReturnReader struct{ io.Reader }

func (r carriageReturnReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

package fastserve_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
)

const httpdDir = "../../../../httpd"

// TestScripts runs the behaviour scripts, whose language is in the README beside them.
func TestScripts(t *testing.T) {
	t.Parallel()
	spec, err := openapi3.NewLoader().LoadFromFile(httpdDir + "/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(httpdDir + "/testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			runOnBothServers(t, func(t *testing.T, r *testEnv) {
				r.dir = t.TempDir()
				r.start()
				(&scriptRunner{testEnv: r, spec: spec, variables: map[string]string{}}).runFile(file)
			})
		})
	}
}

type scriptRunner struct {
	*testEnv
	spec      *openapi3.T
	token     string
	variables map[string]string
	location  string // of the current step, for failures
}

func (p *scriptRunner) failf(format string, args ...any) {
	p.t.Errorf("%s\n%.700s", p.location, fmt.Sprintf(format, args...))
}

func (p *scriptRunner) runFile(file string) {
	text, err := os.ReadFile(file)
	p.must(err)
	lines := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		if lines[i] == "" || lines[i][0] == '#' {
			continue
		}
		p.location = fmt.Sprintf("%s:%d: %.100s", filepath.Base(file), i+1, lines[i])
		keyword, rest, _ := strings.Cut(p.expand(lines[i]), " ")
		var clauses []string
		for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], " "); i++ {
			clauses = append(clauses, p.expand(strings.TrimSpace(lines[i+1])))
		}
		p.runStep(keyword, rest, clauses)
	}
}

func (p *scriptRunner) expand(line string) string {
	parsed, err := template.New(p.location).Delims("<<", ">>").Option("missingkey=error").Funcs(template.FuncMap{
		"repeat": func(n int, text string) string { return strings.Repeat(text, n) },
		"each": func(n int, between, pattern string) string {
			parts := make([]string, n)
			for i := range parts {
				parts[i] = strings.ReplaceAll(pattern, "#", strconv.Itoa(i+1))
			}
			return strings.Join(parts, between)
		},
	}).Parse(line)
	p.must(err)
	var out strings.Builder
	p.must(parsed.Execute(&out, p.variables))
	return out.String()
}

func (p *scriptRunner) runStep(keyword, rest string, clauses []string) {
	switch keyword {
	case "clock":
		now, err := time.Parse(time.RFC3339, rest)
		p.must(err)
		p.must(p.db.SetClock(p.t.Context(), now))
	case "as":
		p.token = rest
	case "tokens":
		p.options.Token, p.options.ReadToken, _ = strings.Cut(rest, " ")
		fallthrough
	case "restart":
		p.stop()
		p.start()
	default:
		target, body, _ := strings.Cut(rest, " ")
		p.runRequest(p.newRequest(keyword, target, body), clauses)
	}
}

func (p *scriptRunner) runRequest(req *http.Request, clauses []string) {
	if p.token != "" {
		req.Header.Set("Authorization", "Bearer "+p.token)
	}
	status := "200"
	for _, clause := range clauses {
		keyword, rest, _ := strings.Cut(clause, " ")
		switch name, value, _ := strings.Cut(rest, ": "); {
		case keyword == "fails" || keyword == "status":
			status, _, _ = strings.Cut(rest, " ")
		case keyword != "with":
		case name == "Host":
			req.Host = value
		case name == "Transfer-Encoding":
			req.ContentLength = -1
		default:
			req.Header.Set(name, value)
		}
	}
	res, body, err := p.send(req) //nolint:bodyclose // send closes it
	if err != nil {
		p.t.Fatalf("%s\n%v", p.location, err)
	}
	if strconv.Itoa(res.StatusCode) != status {
		p.failf("got %d %s, expected %s", res.StatusCode, body, status)
		return
	}
	if res.Header.Get("X-Content-Type-Options") != "nosniff" {
		p.failf("the response is not nosniff")
	}
	if req.Method != http.MethodOptions {
		p.checkSpec(req, res, body)
	}
	for _, clause := range clauses {
		if keyword, rest, _ := strings.Cut(clause, " "); !p.checkClause(keyword, rest, res, body) {
			p.failf("expected %s\ngot  %s", clause, body)
		}
	}
}

func (p *scriptRunner) checkClause(keyword, rest string, res *http.Response, body string) bool {
	switch keyword {
	case "with", "status":
		return true
	case "fails":
		problem, _ := decode(body).(map[string]any)
		for _, word := range strings.Fields(rest)[1:] {
			if !strings.Contains(fmt.Sprint(problem["code"], " ", problem["detail"]), word) {
				return false
			}
		}
		return problem["status"] == json.Number(strconv.Itoa(res.StatusCode)) && res.Header.Get("Content-Type") == "application/problem+json"
	case "lists":
		page, _ := decode(body).(map[string]any)
		entries, isList := page["entries"].([]any)
		var got []string
		for _, entry := range entries {
			got = append(got, fmt.Sprint(entry.(map[string]any)["item"], "=", entry.(map[string]any)["score"]))
		}
		return isList && strings.Join(got, " ") == rest
	case "lines":
		var got []string
		for line := range strings.Lines(body) {
			entry, _ := decode(line).(map[string]any)
			got = append(got, fmt.Sprint(entry["rank"], ":", entry["item"]))
		}
		return strings.Join(got, " ") == rest
	case "has":
		return decode(rest) != nil && includes(decode(body), decode(rest))
	case "is":
		return decode(rest) != nil && reflect.DeepEqual(decode(body), decode(rest))
	case "says", "lacks":
		return strings.Contains(body, rest) == (keyword == "says")
	case "header":
		name, value, _ := strings.Cut(rest, ": ")
		return value != "" && strings.Contains(res.Header.Get(name), value)
	case "without":
		return res.Header.Get(rest) == ""
	case "field":
		name, field, _ := strings.Cut(rest, " ")
		object, _ := decode(body).(map[string]any)
		p.variables[name], _ = object[field].(string)
		return p.variables[name] != ""
	case "keep":
		name, header, isHeader := strings.Cut(rest, " ")
		p.variables[name] = body
		if isHeader {
			p.variables[name] = res.Header.Get(header)
		}
		return p.variables[name] != ""
	}
	return false
}

// decode keeps numbers as they are written, and returns nil for what is not JSON.
func decode(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

func includes(got, expected any) bool {
	switch expected := expected.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range expected {
			field, present := object[name]
			ok = ok && present && includes(field, value)
		}
		return ok
	case []any:
		array, ok := got.([]any)
		ok = ok && len(array) == len(expected)
		for i := range expected {
			ok = ok && includes(array[i], expected[i])
		}
		return ok
	}
	return got == expected
}

func matchesTemplate(template, path string) bool {
	return slices.EqualFunc(strings.Split(template, "/"), strings.Split(path, "/"), func(expected, actual string) bool {
		return expected == actual || strings.HasPrefix(expected, "{")
	})
}

// checkSpec validates a response against openapi.json, whose objects allow no field that they do not list.
func (p *scriptRunner) checkSpec(req *http.Request, res *http.Response, body string) {
	declared := p.spec.Components.Responses["Failure"]
	if res.StatusCode < http.StatusBadRequest {
		declared = nil
		for path, item := range p.spec.Paths.Map() {
			if op := item.GetOperation(strings.Replace(req.Method, "HEAD", "GET", 1)); op != nil && matchesTemplate(path, req.URL.Opaque) {
				declared = op.Responses.Status(res.StatusCode)
			}
		}
	}
	if declared == nil {
		p.failf("openapi.json does not list a %d here", res.StatusCode)
		return
	}
	if body == "" {
		return
	}
	content := declared.Value.Content.Get(res.Header.Get("Content-Type"))
	if content == nil {
		p.failf("openapi.json does not list %q here", res.Header.Get("Content-Type"))
	} else if content.Schema != nil && len(body) < 1<<20 {
		var value any
		p.must(json.Unmarshal([]byte(body), &value))
		if err := content.Schema.Value.VisitJSON(value); err != nil {
			p.failf("the response departs from openapi.json: %v", err)
		}
	}
}

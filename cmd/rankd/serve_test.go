//go:build unix

package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/cmd/rankd/internal/cli"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

func writeTempFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestServePrintsRequestsThatWork(t *testing.T) {
	t.Parallel()
	need.Programs(t, "curl")
	for name, env := range map[string]string{
		"open":  "RANKD_LOG_FORMAT=json",
		"token": "RANKD_TOKEN=s3cret",
		"file":  "RANKD_TOKEN_FILE=" + writeTempFile(t, "it's a token", []byte("s3cret\n")),
	} {
		t.Run(name, func(t *testing.T) {
			serve := nodetest.Command(t, "serve")
			serve.Dir, serve.Env = t.TempDir(), append(serve.Env, env, "RANKD_HTTP=127.0.0.1:0")
			stdout, err := serve.StdoutPipe()
			if err != nil || serve.Start() != nil {
				t.Fatal("rankd did not start", err)
			}
			defer func() { _ = serve.Process.Kill(); _ = serve.Wait() }()

			var banner, script string
			for lines := bufio.NewScanner(stdout); !strings.Contains(script, "/top") && lines.Scan(); {
				banner += lines.Text() + "\n"
				if strings.HasPrefix(lines.Text(), "  curl ") {
					script += lines.Text() + "\n"
				}
			}
			shell := exec.Command("sh", "-ec", script)
			shell.Env = append(serve.Env, "no_proxy=*")
			out, err := shell.Output()
			if err != nil || !strings.Contains(string(out), `"rank":1,"item":"hello"`) {
				t.Errorf("%s\ngave %s (%v)", banner, out, err)
			}
			if !strings.Contains(banner, filepath.Join(filepath.Base(serve.Dir), "rankd-data")) || strings.Contains(banner, "s3cret") {
				t.Errorf("the banner is\n%s", banner)
			}
		})
	}
}

func TestServeRefusesUnsafeFlags(t *testing.T) {
	t.Parallel()
	blank := writeTempFile(t, "blank", []byte("\n"))
	for flags, expected := range map[string]string{
		"--http 0.0.0.0:0":                   "needs a token",
		"--http :0":                          "needs a token",
		"--http 7379":                        "host and port",
		"--read-token s3cret":                "admin token",
		"--token s3cret --read-token s3cret": "the same",
		"--token s3cret --token-file x":      "both set",
		"--token s3creté":                    "ASCII",
		"--token-file " + blank:              "one word",
		"--token-file " + blank + ".missing": "no such file",
		"--tls-cert x":                       "go together",
		"--tls-cert x --tls-key x":           "no such file",
		"--max-memory lots":                  "lots",
		"--max-connections 0":                "at least 1",
		"--idle-timeout 0s":                  "at least 1s",
		"--replica":                          "--peers",
		"--data elsewhere":                   "more than once",
		"--test-clock noon":                  "noon",
	} {
		dir := filepath.Join(t.TempDir(), "data")
		serve := nodetest.Command(t, append([]string{"serve", "--data", dir}, strings.Fields(flags)...)...)
		serve.Env = append(serve.Env, "RANKD_HTTP=127.0.0.1:0")
		out, _ := serve.CombinedOutput()
		if serve.ProcessState.ExitCode() != cli.ExitInvalid || !strings.Contains(string(out), expected) || strings.Contains(string(out), "s3cret") {
			t.Errorf("%s: %v: %s", flags, serve.ProcessState, out)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s: the data directory was made", flags)
		}
	}
}

func TestServeTLSWithTokensFromFiles(t *testing.T) {
	t.Parallel()
	certServer := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer certServer.Close()
	cert := certServer.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	n := nodetest.New(t, "--log-level", "debug",
		"--tls-cert", writeTempFile(t, "cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})),
		"--tls-key", writeTempFile(t, "key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"--token-file", writeTempFile(t, "admin", []byte("\uFEFFs3cret-admin\r\n")),
		"--read-token-file", writeTempFile(t, "read", []byte("s3cret-read")))
	n.Launch()
	getStatus := func(token string) int {
		req, _ := http.NewRequest(http.MethodGet, "https://"+n.Addr+"/v1/status", nil)
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := certServer.Client().Do(req)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		return res.StatusCode
	}
	poll.Until(t, "the admin token is accepted", func() bool { return getStatus("s3cret-admin") == http.StatusOK })
	if read, wrong := getStatus("s3cret-read"), getStatus("s3cret-wrong"); read != http.StatusForbidden || wrong != http.StatusUnauthorized {
		t.Errorf("the read token got %d and a wrong one %d", read, wrong)
	}
	if code, body, err := n.Call("GET", "/healthz", ""); code != http.StatusBadRequest || !strings.Contains(string(body), "https://") {
		t.Errorf("plain HTTP got %d %s (%v)", code, body, err)
	}

	// An idle connection survives the release of its buffers, which interrupts a read inside TLS.
	conn, err := tls.Dial("tcp", n.Addr, certServer.Client().Transport.(*http.Transport).TLSClientConfig)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	reader := bufio.NewReader(conn)
	for _, pause := range []time.Duration{0, 1500 * time.Millisecond} {
		time.Sleep(pause)
		_, _ = io.WriteString(conn, "HEAD /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
		res, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
	}
	if code := n.Stop(); code != 0 || strings.Contains(n.Output(), "s3cret") || !strings.Contains(n.Output(), "https://") {
		t.Errorf("exit %d after\n%s", code, n.Output())
	}
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t)
	n.OK("PUT", "/v1/boards/b", `{"timezone":"UTC","windows":["all"]}`)
	var acked atomic.Int64
	var clients, connected sync.WaitGroup
	for range 8 {
		connected.Add(1)
		clients.Go(func() {
			client, started := &http.Client{Transport: &http.Transport{}}, sync.OnceFunc(connected.Done)
			defer started()
			for ; ; started() {
				res, err := client.Post(n.URL()+"/v1/boards/b/events", "", strings.NewReader(`{"item":"a"}`))
				if err != nil {
					if !errors.Is(err, syscall.ECONNREFUSED) { // which tells a client to try another node
						t.Errorf("a request failed: %v", err)
					}
					return
				}
				_, _ = io.Copy(io.Discard, res.Body)
				res.Body.Close()
				acked.Add(1)
			}
		})
	}
	connected.Wait()
	code := n.Stop()
	clients.Wait()
	if code != 0 {
		t.Fatalf("exit %d", code)
	}

	n.Restart()
	var status struct {
		Applied      int `json:"applied"`
		Checkpointed int `json:"hash_index"`
	}
	if err := json.Unmarshal(n.OK("GET", "/v1/status", ""), &status); err != nil || status.Checkpointed != status.Applied {
		t.Errorf("the stop left no checkpoint of its last write: %+v (%v)", status, err)
	}
	if top := string(n.OK("GET", "/v1/boards/b/top", "")); !strings.Contains(top, fmt.Sprintf(`"score":%d,`, acked.Load())) {
		t.Errorf("%d events were acknowledged, and top is %s", acked.Load(), top)
	}
}

func formatMiBCommand(key int) string {
	return fmt.Sprintf(`["SET",%d,"%s"]`, key, strings.Repeat("v", 1<<20))
}

func TestServeKeepsToMaxMemoryAndGivesItBack(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "--max-memory", "96MiB")
	getMetricMiB := func(name string) (value float64) {
		_, rest, _ := strings.Cut(string(n.OK("GET", "/metrics", "")), "\n"+name+" ")
		if _, err := fmt.Sscan(rest, &value); err != nil {
			t.Fatal(name, err)
		}
		return value / (1 << 20)
	}
	if limit := getMetricMiB("go_gc_gomemlimit_bytes"); os.Getenv("GOMEMLIMIT") == "" && (limit <= 96 || limit > 96/0.7) {
		t.Errorf("the Go memory limit is %v MiB", limit)
	}
	for key, status := 0, 0; status != http.StatusInsufficientStorage; key++ {
		status, _, _ = n.Call("POST", "/v1/commands", formatMiBCommand(key))
		if key > 400 {
			t.Fatal("growing writes are never refused")
		}
	}
	n.OK("POST", "/v1/commands", `["GET",0]`)
	n.OK("POST", "/v1/commands", `["FLUSHALL"]`)
	poll.Until(t, "the heap is released to the system", func() bool {
		time.Sleep(time.Second) // continuous scraping would not be idle
		return getMetricMiB("go_memstats_heap_sys_bytes")-getMetricMiB("go_memstats_heap_released_bytes") < 32
	})
	n.OK("POST", "/v1/commands", formatMiBCommand(0))
}

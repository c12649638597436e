package dashboardtest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
)

// testPublicPage serves the page of docs/clients.md from another origin, changing only the node's address.
func testPublicPage(t *testing.T, browser context.Context) {
	t.Parallel()
	node := nodetest.New(t)
	node.Token = strings.Repeat("root", 8)
	node.Env = []string{"RANKD_TOKEN=" + node.Token}
	node.Launch()
	node.WaitReady()
	node.OK("PUT", "/v1/boards/posts", `{"timezone":"UTC","public":true}`)
	node.OK("PUT", "/v1/boards/private", `{"timezone":"UTC"}`)
	node.OK("POST", "/v1/boards/posts/events", `{"item":"<b>a</b>"}`)

	manual, err := os.ReadFile("../../../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	_, page, _ := strings.Cut(string(manual), "```html\n")
	page, _, _ = strings.Cut(page, "```")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Replace(page, "http://127.0.0.1:7379", node.URL(), 1))
	}))
	defer site.Close()
	ctx, closeTab := chromedp.NewContext(browser)
	defer closeTab()
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	p := &tab{t: t, ctx: ctx} // not from openTab, since the refused requests are errors on the console
	p.runActions(chromedp.Navigate(site.URL))

	p.expectTexts("li", "<b>a</b>: 1")
	node.OK("POST", "/v1/boards/posts/events", `{"item":"b","count":2}`)
	p.expectTexts("li", "b: 2", "<b>a</b>: 1")
	node.Restart()
	node.OK("POST", "/v1/boards/posts/events", `{"item":"b"}`)
	p.expectTexts("li", "b: 3", "<b>a</b>: 1")

	p.expectValue(`window.fetches ??= Promise.allSettled([
		fetch("`+node.URL()+`/v1/boards/private/top"),
		fetch("`+node.URL()+`/v1/boards/private", {method: "DELETE", headers: {Authorization: "Bearer `+node.Token+`", "Idempotency-Key": "k"}}),
	]).then((results) => { window.statuses = results.map((r) => r.value?.status ?? "blocked").join() }); window.statuses ?? ""`, "blocked,200")
}

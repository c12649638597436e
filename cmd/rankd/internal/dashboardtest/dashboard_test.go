package dashboardtest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd"
)

// now is Wednesday, 19 March, in Seoul, and still Tuesday in the browser's zone.
var now = time.Date(2025, 3, 19, 3, 0, 0, 0, time.UTC)

const (
	titles = "td.item > :first-child"
	scores = "td.score"
)

func TestDashboard(t *testing.T) {
	browser := startBrowser(t)
	withTokens := httpd.Options{Token: "admin-token", ReadToken: "read-token"}
	t.Run("cluster health", func(t *testing.T) { testClusterHealth(t, browser) })
	t.Run("public page", func(t *testing.T) { testPublicPage(t, browser) })
	for _, test := range []struct {
		name    string
		options httpd.Options
		run     func(*fixture)
	}{
		{name: "live ranking", run: testLiveRanking},
		{name: "outage", run: testOutage},
		{name: "rows do not move under the pointer", run: testRowsDoNotMoveUnderThePointer},
		{name: "destructive dialogs", run: testDestructiveDialogs},
		{name: "first visit", run: testFirstVisit},
		{name: "filters", run: testFilters},
		{name: "feed filters", run: testFeedFilters},
		{name: "pages and exact scores", run: testPagesAndExactScores},
		{name: "hide and unhide", run: testHideAndUnhide},
		{name: "item search", run: testItemSearch},
		{name: "actors", run: testActors},
		{name: "chart and history", run: testChartAndHistory},
		{name: "old charts", run: testOldCharts},
		{name: "value board", run: testValueBoard},
		{name: "editor", run: testEditor},
		{name: "editor covers every field", run: testEditorCoversEveryField},
		{name: "concurrent edits", run: testConcurrentEdits},
		{name: "preview", run: testPreview},
		{name: "sorted sets", run: testSortedSets},
		{name: "large and binary keyspace", run: testLargeAndBinaryKeyspace},
		{name: "markup stays text", run: testMarkupStaysText},
		{name: "phone and theme", run: testPhoneAndTheme},
		{name: "tokens", run: testTokens, options: withTokens},
		{name: "stored tokens", run: testStoredTokens, options: withTokens},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			elapsedDays := new(atomic.Int64)
			db, err := engine.OpenMemory(&engine.Options{Clock: func() time.Time { return now.AddDate(0, 0, int(elapsedDays.Load())) }})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { db.Close() })
			f := newFixture(t, browser, db, test.options)
			f.elapsedDays = elapsedDays
			test.run(f)
		})
	}
}

// fixture is a real server, mounted beneath a prefix as a Go program might, and a tab that shows it.
type fixture struct {
	*tab
	db     *engine.DB
	server *httptest.Server
	isDown atomic.Bool  // aborts API requests. Files are still served, because the browser fetches the icon at any time.
	freeze sync.RWMutex // API requests wait while it is locked

	elapsedDays *atomic.Int64 // added to now by the database's clock
}

func newFixture(t *testing.T, browser context.Context, db *engine.DB, options httpd.Options) *fixture {
	f := &fixture{db: db}
	handler := http.StripPrefix("/rankd", httpd.New(db, options))
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/rankd/v1/") {
			f.freeze.RLock()
			isDown := f.isDown.Load()
			f.freeze.RUnlock()
			if isDown {
				panic(http.ErrAbortHandler)
			}
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		f.server.CloseClientConnections() // Close waits for event streams
		f.server.Close()
	})
	f.tab = openTab(t, browser, f.server.URL+"/rankd/")
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) getPosts() *engine.Board { return f.db.Board("posts") }

func (f *fixture) recordEvents(events ...engine.Event) {
	f.t.Helper()
	_, err := f.getPosts().Record(f.t.Context(), events...)
	f.must(err)
}

func (f *fixture) patchItems(patches ...engine.Patch) {
	f.t.Helper()
	f.must(f.getPosts().Patch(f.t.Context(), patches...))
}

func (f *fixture) runCommand(args ...any) {
	f.t.Helper()
	_, err := f.db.Do(f.t.Context(), args...)
	f.must(err)
}

func newViews(item string, count int64, daysAgo int) engine.Event {
	return engine.Event{Item: item, Type: "view", Count: count, At: now.AddDate(0, 0, -daysAgo)}
}

// defineBoard defines the board "posts" from JSON.
func (f *fixture) defineBoard(text string) {
	f.t.Helper()
	definition, err := api.ParseDefinition([]byte(text))
	f.must(err)
	f.must(f.getPosts().Define(f.t.Context(), definition))
}

// definePosts defines a board on which today's scores are Alpha 16, b 12 and c 1.
func (f *fixture) definePosts() {
	f.t.Helper()
	f.defineBoard(`{"timezone": "Asia/Seoul", "windows": ["day", "week", "7d", "all", "hot6h"], "events": {"view": {}, "like": {"weight": 3}}}`)
	f.patchItems(engine.Patch{Item: "a", Meta: json.RawMessage(`{"title":"Alpha"}`)}, engine.Patch{Item: "b", Tags: []string{"go"}})
	f.recordEvents(newViews("a", 10, 0), engine.Event{Item: "a", Type: "like", Count: 2}, engine.Event{Item: "b", Type: "like", Count: 4},
		newViews("c", 1, 0), newViews("c", 50, 1))
}

// getDefinition returns a deep copy of the definition of "posts".
func (f *fixture) getDefinition() (definition engine.Definition) {
	f.t.Helper()
	info, err := f.getPosts().Info(f.t.Context())
	f.must(err)
	text, err := json.Marshal(info.Definition)
	f.must(err)
	f.must(json.Unmarshal(text, &definition))
	return definition
}

// changeDefinition acts as another user.
func (f *fixture) changeDefinition(change func(*engine.Definition)) {
	f.t.Helper()
	definition := f.getDefinition()
	change(&definition)
	f.must(f.getPosts().Define(f.t.Context(), definition))
}

func testFirstVisit(f *fixture) {
	f.openRoute("")
	f.expectTexts(".empty h2", "No boards yet")
	f.click(".empty a")
	f.fillInput("[name=name]", "posts")
	f.expectValue(`(e => e.value + (e.scrollWidth > e.clientWidth ? " is clipped" : ""))(document.querySelector("[name=timezone]"))`, "America/Los_Angeles")
	f.fillInput("[name=timezone]", "Mars/Olympus"+kb.Enter)
	f.expectSubstring("footer .banner", "Mars/Olympus")
	f.fillInput("[name=timezone]", "Asia/Seoul"+kb.Enter)
	f.expectTexts(".empty h2", "No events in this window")

	// The request that the empty state offers does fill it.
	text := f.getText(".empty pre")
	url, body := strings.Fields(text)[1], strings.Split(text, "'")[1]
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	f.must(err)
	response.Body.Close()
	f.expectTexts(titles, "42")

	// History that is all in the past is one click away.
	old := f.db.Board("old")
	f.must(old.Define(f.t.Context(), engine.Definition{Timezone: "UTC"}))
	_, err = old.Record(f.t.Context(), newViews("classic", 1, 90))
	f.must(err)
	f.openRoute("boards/old")
	f.click(".empty button")
	f.expectTexts(titles, "classic")

	f.openRoute("boards/gone")
	f.expectTexts(".empty h2", "No such board")
	f.openRoute("boards/posts/item?id=never")
	f.expectTexts(".empty h2:not([hidden] *)", "Not found")
	f.openRoute("boards/posts/top?window=9d")
	f.expectSubstring(".empty p", "9d")
	f.openRoute("cluster")
	f.expectSubstring(".tiles", "Standalone")
	f.expectTexts("#nav .boards span", "old", "posts")
	f.click("#nav [href='#/token']")
	f.expectTexts(".empty h2, .sign-in", "This server has no tokens")
}

func testMarkupStaysText(f *fixture) {
	const (
		id    = `<img src=x onerror="document.title=1">/../?a=1&b=%2F#한글`
		title = `</bdi></a><script>document.title=1</script>`
		note  = `<u>&amp;</u>`
		tag   = `"><svg onload='document.title=1'>`
	)
	expectNoMarkup := func() {
		f.t.Helper()
		f.expectTexts("main :is(img, script, u, [onload], [onerror]), #toasts script")
	}
	f.definePosts()
	meta, _ := json.Marshal(map[string]string{"title": title, "by": note})
	f.must(f.db.Board("posts").Patch(f.t.Context(), engine.Patch{Item: id, Meta: meta, Tags: []string{tag}}))
	f.recordEvents(newViews(id, 100, 0), newViews(id, 100, 1), newViews("..", 2, 0))

	f.openRoute("boards/posts/chart")
	f.expectTexts("tr:first-child .item bdi", title, id, note)
	expectNoMarkup()
	f.click("tr:first-child .item a")
	f.expectTexts(".subject bdi", title, id, note, tag)
	f.expectSubstring(".meta pre", title)
	f.expectSubstring(".history", "No. 1")
	expectNoMarkup()
	f.click(".subject a")
	f.expectTexts("td.item bdi", title, id, note)
	f.expectTexts(".chips bdi", tag)
	f.click(".row-action button")
	f.expectSubstring(".toast", title)
	expectNoMarkup()

	f.click("[href='#/boards/posts/items']")
	f.expectSubstring("table", tag)
	expectNoMarkup()
	f.click("[href='#/boards/posts/settings']")
	f.expectSubstring(".preview", "Alpha")
	f.click(".toast button")
	f.expectTexts(".toast")
	f.fillInput("[name=weight]", "2")
	f.expectSubstring(".preview", title)
	expectNoMarkup()
	f.patchItems(engine.Patch{Item: id, Hidden: new(true)})

	// No browser can put ".." in a path, but such an item can still be hidden.
	f.openRoute("boards/posts")
	f.click("[aria-label='Hide ..']")
	f.expectTexts(titles, "Alpha", "b", "c")

	f.runCommand("ZADD", id, 1, title)
	f.openRoute("sets")
	f.click("td a")
	f.expectTexts("h1, td.item", id, title)
	expectNoMarkup()
}

func testPhoneAndTheme(f *fixture) {
	f.definePosts()
	long := strings.Repeat("W", 200)
	f.must(f.db.Board("posts").Patch(f.t.Context(), engine.Patch{Item: long, Tags: []string{long}}))
	f.recordEvents(newViews(long, 1e9, 0), newViews(long, 1e9, 1))
	f.patchItems(engine.Patch{Item: "b", Meta: json.RawMessage(`{"title":"` + strings.Repeat("인기 게시글 ", 4) + `"}`)})
	f.setViewport(360, 740)
	f.openRoute("boards/posts")
	f.expectValue(`(a => a.scrollHeight - a.clientHeight + a.scrollWidth - a.clientWidth)(document.querySelector("[data-key=b] a"))`, 0)
	for _, view := range []struct{ route, ready string }{
		{"boards/posts/top", "td"}, {"boards/posts/chart", "td"}, {"boards/posts/item?id=" + long, ".plot"},
		{"boards/posts/settings", ".type"}, {"boards/posts/items", "td"}, {"boards/posts/actors", "input"}, {"sets", "pre"}, {"cluster", ".tile"}, {"token", ".empty"},
	} {
		f.openRoute(view.route)
		f.getText("main " + view.ready)
		f.expectValue(`document.documentElement.scrollWidth <= 360`, true)
	}
	f.click("#menu")
	f.click("#nav [href='#/new']")
	f.expectTexts("h1", "New board")
	f.expectValue(`document.querySelector("#nav").checkVisibility()`, false)

	const background = `getComputedStyle(document.body).backgroundColor`
	f.expectValue(background, "rgb(246, 247, 250)")
	f.click("[aria-label^='Switch between']")
	f.reloadPage()
	f.expectValue(background, "rgb(14, 16, 23)")
}

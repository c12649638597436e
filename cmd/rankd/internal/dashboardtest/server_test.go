package dashboardtest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/rankd/rankd/cluster"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/httpd"
)

func testSortedSets(f *fixture) {
	f.openRoute("sets")
	f.expectTexts(".empty h2", "No sorted sets yet")
	f.runCommand("ZADD", "likes:1", 1.5, "x", "inf", "y", -2, "z")
	f.runCommand("ZADD", "other", 1, "x")
	f.runCommand("EXPIRE", "other", 3*3600)
	f.runCommand("SET", "likes:count", 1)
	f.openRoute("sets")
	f.expectTexts("td", "likes:1", "never", "3", "other", "in 3 hours", "1")
	f.fillInput("[name=match]", "likes:*"+kb.Enter)
	f.expectTexts(titles, "likes:1")
	f.click("td a")
	f.expectTexts(titles, "y", "x", "z")
	f.expectTexts(scores, "inf", "1.5", "-2")
}

func testLargeAndBinaryKeyspace(f *fixture) {
	commands := make([][][]byte, 60_000)
	for i := range commands {
		commands[i] = [][]byte{[]byte("INCR"), fmt.Append(nil, "counter:", i)}
	}
	_, err := f.db.Exec(f.t.Context(), commands)
	f.must(err)
	var keys []string
	for i := range 50 { // some are among the last keys in any scan order
		keys = append(keys, fmt.Sprint("set:", 10+i))
		f.runCommand("ZADD", keys[i], 1, "x")
	}
	f.runCommand("ZADD", "점수[1]", 1, "x")
	f.runCommand("ZADD", "raw:\xff\x00", 2, "\xfe\\", 1, "한글")

	f.openRoute("sets?match=set:*")
	f.expectTexts(titles, keys...)
	f.fillInput("[name=match]", " 점수[1] "+kb.Enter)
	f.expectTexts(titles, "점수[1]")
	f.fillInput("[name=match]", "raw:*"+kb.Enter)
	f.expectTexts(titles, `raw:\xff\x00`)
	f.click("td a")
	f.expectTexts(titles, `\xfe\x5c`, "한글")
}

func testTokens(f *fixture) {
	f.definePosts()
	f.openRoute("boards/posts/top?window=week")
	f.fillInput("[name=token]", "wrong"+kb.Enter)
	f.expectSubstring(".banner", "does not know")
	f.fillInput("[name=token]", "read-token"+kb.Enter)
	f.expectTexts(titles, "c", "Alpha", "b")

	// A reader is offered no write control.
	f.expectTexts("#nav > a, .tabs a, .row-action", "Switch token", "Top", "Chart", "Items", "Settings")
	f.click("td a")
	f.expectTexts(".subject :is(h2, button)", "c")
	f.click("[href='#/boards/posts/settings']")
	f.expectTexts(".editor footer, .editor :is(input, select, button):enabled", "Changing this board needs a token with the admin scope.")
	f.expectValue(`getComputedStyle(document.querySelector("[aria-label=Seasons] .rows"), "::before").content`, `"None"`)
	f.openRoute("new")
	f.expectTexts(".empty h2", "Not allowed")

	f.openRoute("sets")
	f.click(".empty a")
	f.fillInput("[name=token]", "admin-token"+kb.Enter)
	f.expectTexts(".empty h2", "No sorted sets yet")
	f.expectValue(`location.href.includes("-token") || document.body.innerText.includes("-token")`, false)

	f.click("#nav [href='#/token']")
	f.click(".sign-in [type=button]")
	f.expectTexts("#nav .boards a")
	f.expectTexts("h1", "Enter a token")
}

func testStoredTokens(f *fixture) {
	f.definePosts()
	f.must(f.db.Board("other").Define(f.t.Context(), engine.Definition{Timezone: "UTC"}))
	f.openRoute("tokens")
	f.fillInput("[name=token]", "admin-token"+kb.Enter)
	f.click("[value=admin]")
	f.fillInput("[name=boards]", "post*")
	f.fillInput("[name=name]", "moderator"+kb.Enter)
	f.expectTexts("td :is(span, small)", "moderator", "post*", "read", "admin")
	secret := f.getText(".secret")

	f.click("#nav [href='#/token']")
	f.fillInput("[name=token]", secret+kb.Enter)
	f.expectTexts("#nav a", "posts3", "New board", "Switch token")
	f.click("[aria-label='Hide b']")
	f.expectHidden("b")

	f.click("#nav [href='#/token']")
	f.fillInput("[name=token]", "admin-token"+kb.Enter)
	f.click("#nav [href='#/tokens']")
	f.click("[data-key=moderator] button")
	f.click("dialog .danger")
	f.expectTexts(".empty h2", "No stored tokens")
}

func testClusterHealth(t *testing.T, browser context.Context) {
	t.Parallel()
	addresses := make([]string, 4) // three voters and a replica
	for i := range addresses {
		addresses[i] = nodetest.FreeAddr(t)
	}
	startNode := func(index int) *engine.DB {
		options := cluster.Options{Listen: addresses[index], Peers: addresses[:max(3, index+1)], Replica: index == 3, Secret: strings.Repeat("s", cluster.MinSecret)}
		db, err := cluster.Open(t.TempDir(), options)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { db.Close() })
		return db
	}
	f := newFixture(t, browser, startNode(0), httpd.Options{})
	f.openRoute("cluster")
	f.expectTexts(".tile .pulse", "Not formed")
	f.expectSubstring(".banner", "only when every peer answers")

	second, third, replica := startNode(1), startNode(2), startNode(3)
	f.expectValue(`[...document.querySelectorAll("td .pill")].map(e => e.textContent).sort()`, []string{"Follower", "Follower", "Leader", "Replica", "Up", "Up", "Up", "Up"})
	f.expectTexts(".tile .pulse", "Ready")
	f.expectSubstring("table", addresses[0]+" (this node)")

	f.must(replica.Close())
	f.expectSubstring(".banner", "quorum is not at risk")
	f.must(third.Close())
	f.expectSubstring(".banner", "losing another voter")
	f.expectSubstring(".banner", addresses[2])

	// The page must load without a quorum, which is when it is needed.
	f.must(second.Close())
	f.reloadPage()
	f.expectTexts(".tile .pulse", "No leader")
	f.expectSubstring(".banner", "most of the voters")
}

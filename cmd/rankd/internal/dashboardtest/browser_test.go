// Package dashboardtest drives the pages of httpd/internal/ui in Chromium.
package dashboardtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// startBrowser starts a headless Chromium that ends with the test.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("drives a browser")
	}
	const program, fontDirectory = "chromium-headless-shell", "/usr/share/fonts/truetype/dejavu"
	need.Programs(t, program)
	need.File(t, fontDirectory)
	fontConfig := filepath.Join(t.TempDir(), "fonts.conf") // the layout must not depend on which other fonts are installed
	settings := fmt.Appendf(nil, `<fontconfig><dir>%s</dir><cachedir>%s</cachedir>
		<match><edit name="family" mode="assign"><string>DejaVu Sans</string></edit></match></fontconfig>`, fontDirectory, t.TempDir())
	if err := os.WriteFile(fontConfig, settings, 0o600); err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.StartTimeout(poll.Timeout), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Env("FONTCONFIG_FILE="+fontConfig),
		chromedp.Flag("force-prefers-reduced-motion", true), // a click would miss a row that is moving
		chromedp.Env("TZ=America/Los_Angeles"),              // far from the boards' zone, which is the one to show
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() { _ = chromedp.Cancel(browser) }) // waits for the browser, which program starts as a child
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	return browser
}

// A tab is driven as a user would: by mouse and keyboard. Its test fails on any uncaught
// exception, breach of the Content-Security-Policy or request to another origin.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string

	isLoaded bool
}

func openTab(t *testing.T, browser context.Context, base string) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser)
	messages := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			refusedByAPI := message.Source == "network" && (strings.HasPrefix(message.URL, base+"v1/") || message.URL == base+"readyz")
			if message.IsException() || message.Type == "error" && !refusedByAPI {
				t.Errorf("console: %s (%s)", message, message.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reader.Wait()
	})
	return &tab{t: t, ctx: ctx, base: base}
}

func (p *tab) runActions(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, poll.Timeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// openRoute builds a view, with nothing left of the previous one. Only a tab's first call loads the document, which is slow.
func (p *tab) openRoute(route string) {
	p.t.Helper()
	if !p.isLoaded {
		p.isLoaded = true
		p.runActions(chromedp.Navigate(p.base + "#/" + route))
		return
	}
	p.runScript(fmt.Sprintf(`document.querySelectorAll("main > *, .toast").forEach(e => e.remove());
		history.pushState(null, "", %q);
		dispatchEvent(new HashChangeEvent("hashchange"))`, "#/"+route))
}

// click clicks an element and moves the pointer away, because rows do not update under it.
func (p *tab) click(selector string) {
	p.t.Helper()
	x, y := p.movePointerTo(selector)
	p.clickAt(x, y)
	p.movePointerAway()
}

func (p *tab) clickAt(x, y float64) {
	p.t.Helper()
	p.runActions(chromedp.MouseClickXY(x, y))
}

func (p *tab) reloadPage() {
	p.t.Helper()
	p.runActions(chromedp.Reload())
}

func (p *tab) setViewport(width, height int64) {
	p.t.Helper()
	p.runActions(chromedp.EmulateViewport(width, height))
}

// getText waits until an element matches the selector, and returns its text.
func (p *tab) getText(selector string) (text string) {
	p.t.Helper()
	poll.Until(p.t, selector+" exists", func() bool {
		var err error
		text, err = chromedp.Run(p.ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q).textContent`, selector)))
		return err == nil
	})
	return text
}

// movePointerTo waits until an element can be clicked, and moves the pointer to its center.
func (p *tab) movePointerTo(selector string) (x, y float64) {
	p.t.Helper()
	const getCenter = `(() => {
		const element = document.querySelector(%q);
		const locate = () => {
			const { x, y, width, height } = element.getBoundingClientRect();
			const center = [x + width / 2, y + height / 2];
			return element.contains(document.elementFromPoint(...center)) && center;
		};
		return locate() || (element.scrollIntoView({ block: "center" }), locate()) || [];
	})()`
	var center []float64
	poll.Until(p.t, selector+" can be clicked", func() bool {
		center, _ = chromedp.Run(p.ctx, chromedp.Evaluate[[]float64](fmt.Sprintf(getCenter, selector)))
		return len(center) == 2
	})
	p.runActions(chromedp.MouseEvent(chromedp.MouseMoved, center[0], center[1]))
	return center[0], center[1]
}

func (p *tab) movePointerAway() {
	p.t.Helper()
	p.runActions(chromedp.MouseEvent(chromedp.MouseMoved, 1, 1))
}

// focus waits until an element accepts the keyboard focus.
func (p *tab) focus(selector string) {
	p.t.Helper()
	p.expectValue(fmt.Sprintf(`(e => (e.focus(), e === document.activeElement))(document.querySelector(%q))`, selector), true)
}

func (p *tab) runScript(script string) {
	p.t.Helper()
	p.runActions(chromedp.Evaluate[chromedp.Void](script))
}

// pressKeys sends keys to whatever has the focus.
func (p *tab) pressKeys(keys string) {
	p.t.Helper()
	p.runActions(chromedp.KeyEvent(keys))
}

// fillInput types over the contents of an input.
func (p *tab) fillInput(selector, keys string) {
	p.t.Helper()
	p.focus(selector)
	p.runScript("document.activeElement.select()")
	p.pressKeys(keys)
}

// expectValue waits until a JavaScript expression has the expected value.
func (p *tab) expectValue(expression string, expected any) {
	p.t.Helper()
	expectedJSON, _ := json.Marshal(expected)
	var actual []byte
	for deadline := time.Now().Add(poll.Timeout); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		value, err := chromedp.Run(p.ctx, chromedp.Evaluate[any](expression))
		if err != nil {
			value = err.Error()
		}
		actual, _ = json.Marshal(value)
		if string(actual) == string(expectedJSON) {
			return
		}
	}
	page, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
	p.t.Fatalf("%s\n actual %s\nexpected %s\nThe page says:\n%s", expression, actual, expectedJSON, page)
}

// expectTexts waits until the elements that match the selector hold exactly these texts.
func (p *tab) expectTexts(selector string, expected ...string) {
	p.t.Helper()
	p.expectValue(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent.replace(/\s/g, " "))`, selector), append([]string{}, expected...))
}

// expectSubstring waits until the first element that matches the selector holds this text.
func (p *tab) expectSubstring(selector, text string) {
	p.t.Helper()
	p.expectValue(fmt.Sprintf(`document.querySelector(%q).textContent.includes(%q)`, selector, text), true)
}

// expectInputs waits until the controls or options that match the selector have exactly these values.
func (p *tab) expectInputs(selector string, expected ...string) {
	p.t.Helper()
	p.expectValue(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.value)`, selector), append([]string{}, expected...))
}
